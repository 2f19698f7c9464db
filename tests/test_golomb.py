import dataclasses
from functools import cache

import jax
import numpy as np
import pytest
from msgspec.structs import replace
from support import SAMPLE, histories, oracle_accuracy, state, talk, tiny_tracker

from dst_jax.core.dialogue import Frame, State
from dst_jax.core.errors import UserError
from dst_jax.core.schema import Intent, Schema, Service, Slot
from dst_jax.networks.layers import Mode
from dst_jax.networks.packing import Layout, fill
from dst_jax.trackers.golomb import GolombOptions
from dst_jax.trackers.golomb.decoding import next_state
from dst_jax.trackers.golomb.features import Answer, Role
from dst_jax.trackers.golomb.labels import update

SLOTS = (Slot("city", "the town"), Slot("size", "the size", True, ("big", "very small")))
SHOP = Service("Shop", SLOTS, "a shop", (Intent("Buy", "buy things"),))


@cache
def tracker():
    return tiny_tracker(GolombOptions())


def last_history(*texts, service=SHOP):
    return list(histories(talk(*texts), Schema.of([service]), [State()] * len(texts)))[-1]


def batch_of(example):
    return fill([example], Layout({"sequence": example.length("sequence")}, [[0]]))[0]


def test_the_input_is_the_papers():
    question = tracker().read(last_history("old", "which size?", "a big one"))[1]
    features, markers = question.features, {Role.INTENT: "[int]", Role.VALUE: "[pv]"}
    words = [
        markers.get(r) or tracker().tokenizer.id_to_token(t)
        for t, r in zip(features["tokens"], features["roles"], strict=True)
    ]
    assert " ".join(words) == (
        "[CLS] the size a shop [SEP] which size ? a big one [SEP] "
        "[int] none [int] buy things [pv] none [pv] big [pv] very small"
    )
    assert features["positions"].tolist() == [*range(13), *range(250, 255), *range(300, 307)]


def test_leaving_out_the_padding_changes_no_logit():
    weights = tracker().network_def.initialise(0, {})
    logits = jax.jit(lambda features: tracker().network_def.bind(jax.device_put(weights))(features, Mode()))
    compact = batch_of(tracker().read(last_history("a big one in Oslo"))[1].example())["sequence"]
    at = compact["positions"][0]
    padded = {name: np.zeros((1, 384), np.int32) for name in compact}
    for name in compact:
        padded[name][:, at] = compact[name]
    padded["positions"] = np.arange(384)[None]
    ours, papers = logits(compact), logits(padded)
    for head in ours:
        np.testing.assert_allclose(ours[head], papers[head][:, at], atol=1e-5)


def test_the_loss_is_the_sum_of_the_heads_cross_entropies():
    weights = jax.device_put(tracker().network_def.initialise(0, {}))
    gold = State(Shop=Frame({"city": ("Oslo",), "size": ("very small",)}, "Buy", ("city",)))
    for question in tracker().read(last_history("a tiny one in Oslo")):
        answer, roles = (
            question.answer(gold["Shop"], gold["Shop"].slot_values[question.slot.name]),
            question.features["roles"],
        )
        batch = batch_of(question.example(answer))
        logits = jax.jit(lambda w, x: tracker().network_def.bind(w)(x, Mode()))(weights, batch["sequence"])
        logits = {head: np.array(array[0]) for head, array in logits.items()}
        heads = {head: logits[head][0] for head in ("gate", "requested")}
        heads["intent"] = logits["intent"][roles == Role.INTENT, 0]
        if question.slot.is_categorical:
            heads["value"] = logits["value"][roles == Role.VALUE, 0]
        else:
            readable = np.isin(roles, (Role.CLS, Role.CONTEXT))
            heads |= {head: np.where(readable, logits[head][:, 0], -np.inf) for head in ("start", "end")}
        expected = sum(np.logaddexp.reduce(x) - x[getattr(answer, head)] for head, x in heads.items())
        assert jax.jit(lambda w, x: tracker().loss(w, x, Mode()))(weights, batch) == pytest.approx(
            (expected, 1), rel=1e-4
        )


@pytest.mark.parametrize("value", ["Győr", "SÃO Paulo", "a<b{c", "10:30", "北京", "[SEP]", "x; y = z|w"])
def test_spans_are_cut_from_the_original_text(value):
    question = tracker().read(last_history(f"From {value} to {value}, please"))[0]
    assert question.value(question.answer(Frame(), (value.lower(),))) == value


def test_a_result_only_slot_can_be_requested_but_not_set():
    search = Intent("Find", required_slots=("size",), result_slots=("size", "city"))
    history = last_history("a big one, in Oslo?", service=replace(SHOP, intents=(search,)))
    questions, gold = tracker().read(history), Frame({"city": ("Oslo",), "size": ("big",)}, "Find", ("city",))
    answers = [question.answer(gold, gold.slot_values[question.slot.name]) for question in questions]
    assert next_state(history, questions, answers)["Shop"] == Frame({"size": ("big",)}, "Find", ("city",))


def test_a_value_out_of_reach_is_skipped_and_counted():
    fresh = tiny_tracker(GolombOptions())
    gold = state(Shop={"city": "Oslo", "size": "big"})
    examples = fresh.examples(last_history("a big one there"), gold, np.random.default_rng(0))
    assert [example.group for example in examples] == ["categorical"]
    assert fresh.counts.total() == 1


def test_a_value_accepted_late_is_an_update_until_it_has_been_in_reach():
    texts = ["a shop", "in Oslo?", "is it big?", "yes", "fine", "so, Oslo?", "yes", "Oslo it is", "thanks"]
    states = [State(), State(), *[state(Shop={"city": "Oslo"})] * 3]
    turns = zip(histories(talk(*texts), Schema.of([SHOP]), states), states, strict=True)
    assert [update(h, "Shop", SLOTS[0], gold.frame("Shop")) for h, gold in turns] == [(), (), ("Oslo",), ("Oslo",), ()]


def test_negatives_are_sampled_at_the_papers_rates():
    rng, history = np.random.default_rng(0), last_history("hello")
    groups = [example.group for _ in range(3000) for example in tracker().examples(history, State(), rng)]
    assert groups.count("categorical") / 3000 == pytest.approx(0.1, abs=0.02)
    assert groups.count("free-form") / 3000 == pytest.approx(0.2, abs=0.02)


def test_intents_that_overflow_keep_their_markers_and_their_room():
    intents = tuple(Intent(f"Do{n}", "a rather long description of what this one does") for n in range(9))
    features = tracker().read(last_history("hi", service=replace(SHOP, intents=intents)))[0].features
    assert (features["roles"] == Role.INTENT).sum() == 10
    assert features["positions"].max() < 300
    assert len(set(features["positions"])) == len(features["positions"])


def test_the_systems_words_are_cut_before_the_users():
    question = tracker().read(last_history("hi", "blah " * 400, "in Oslo"))[0]
    assert question.features["positions"][question.features["roles"] == Role.CONTEXT].max() < 250
    assert question.value(question.answer(Frame(), ("Oslo",))) == "Oslo"
    with pytest.raises(UserError, match="Split it"):
        tracker().read(last_history("blah " * 400))


def gold_through_the_decoder(history, dialogue, number):
    gold, taught = dialogue.states[number], dataclasses.replace(history, states=dialogue.states[:number])
    questions = tracker().read(history)
    frames = [gold.frame(question.service.name) for question in questions]
    answers = [
        question.answer(frame, update(taught, question.service.name, question.slot, frame)) or Answer()
        for question, frame in zip(questions, frames, strict=True)
    ]
    return next_state(history, questions, answers)


def test_gold_labels_reach_the_designs_ceiling_on_sgd(sgd_dev):
    assert 0.79 <= oracle_accuracy(sgd_dev, gold_through_the_decoder) < 0.85


def test_gold_labels_decode_without_spans_or_named_services():
    assert oracle_accuracy(SAMPLE.split("dev"), gold_through_the_decoder) > 0.5
