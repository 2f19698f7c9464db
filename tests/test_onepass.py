from dataclasses import replace as with_fields
from functools import cache

import jax
import numpy as np
import pytest
from msgspec.structs import replace
from support import SAMPLE, first, histories, oracle_accuracy, state, talk, tiny_tracker

from dst_jax.core.dialogue import Act, Dialogue, Evidence, Frame, State, Turn
from dst_jax.core.schema import Intent, Schema, Service, Slot
from dst_jax.data.gazetteer import Gazetteer
from dst_jax.runtime.model import Model
from dst_jax.trackers.onepass import OnePassOptions, passes, pooled_features
from dst_jax.trackers.onepass.codes import Choice, Operation
from dst_jax.trackers.onepass.context import TurnContext
from dst_jax.trackers.onepass.decoding import decode
from dst_jax.trackers.onepass.labels import offer_choices, right_choices
from dst_jax.trackers.onepass.teacher_forcing import TeacherForcing
from dst_jax.training.datasets.dialogues import featurise, labelled_turns

SCHEMA = SAMPLE.split("dev").schema


@cache
def tracker():
    return tiny_tracker(OnePassOptions())


@cache
def restless_model():
    """Random weights, with the bias towards keeping taken away so that predictions vary."""
    weights = tracker().network_def.initialise(0, {})
    weights["update.biases.bias"] = weights["update.biases.bias"].at[Operation.KEEP].set(-3)
    return Model(tracker(), jax.device_put(weights), SCHEMA)


def slot_values(tracked):
    """Requests are listed in the schema's order, so they are compared as sets."""
    return [
        [{s: (f.slot_values, f.active_intent, set(f.requested_slots)) for s, f in state.items()} for state in d]
        for d in tracked
    ]


def blank_outputs(sequence, choices=1):
    count = len(sequence.positions)
    output = {head: np.zeros(count) for head in ("active", "intent", "requested")}
    output |= {head: np.zeros((count, choices, 3), int) for head in ("update", "offer")}
    return output | {f"{head}_probability": np.ones((count, choices)) for head in ("update", "offer")}


def inputs(context):
    return passes.inputs(tracker()._featurizer(context), context.history.services)


def gold_through_the_decoder(history, dialogue, number, use_acts=True):
    before, gold = ([State(), *dialogue.states][number + step] for step in (0, 1))
    context = TurnContext.of(history, history.previous, use_acts=use_acts)
    acts = [act for _, turn in history.since_last_state() for act in turn.acts or ()]
    offered = {(act.service, act.slot): act.values[:1] for act in acts if act.about_slot}
    sequences, outputs = inputs(context), []
    for sequence in sequences:
        output = blank_outputs(sequence)
        for query in sequence.queries:
            name, keep = query.service.name, [Choice(Operation.KEEP)]
            output["update"][query.position] = (
                right_choices(sequence, query, before.frame(name), gold.frame(name)) or keep
            )[0]
            output["offer"][query.position] = (
                offer_choices(sequence, query, offered.get((name, query.slot.name), ())) or keep
            )[0]
        outputs.append(output)
    return decode(context, sequences, outputs, share_above=None)


def decoded(*turns, schema=SCHEMA, use_acts=True):
    dialogue, states = Dialogue("d", turns), []
    for number, history in enumerate(histories(dialogue, schema, states)):
        states.append(gold_through_the_decoder(history, dialogue, number, use_acts))
    return states


def user(text, **services):
    return Turn("user", text, services=tuple(services)[-1:], state=state(**services))


def test_gold_choices_decode_on_sgd(sgd_dev):
    assert oracle_accuracy(sgd_dev, gold_through_the_decoder) >= 0.97


def test_gold_choices_decode_on_sgd_from_text_alone(sgd_dev):
    split = with_fields(sgd_dev, dialogues=sgd_dev.dialogues[::8])
    assert oracle_accuracy(split, lambda *turn: gold_through_the_decoder(*turn, use_acts=False)) >= 0.97


@pytest.mark.parametrize("use_acts", [True, False])
def test_each_value_says_where_it_came_from(use_acts):
    booked = {"city": "Győr", "name": "Fig & Co"}
    *_, last = decoded(
        user("Dinner in Győr", Restaurants={"city": "Győr"}),
        Turn("system", "Try Fig & Co.", acts=(Act("OFFER", "name", ("Fig & Co",), "Restaurants"),)),
        user("Is it far?", Restaurants={"city": "Győr"}),
        Turn("system", "No."),
        user("Book it", Restaurants=booked),
        Turn("system", "Done."),
        user("A taxi there", Restaurants=booked, Taxis={"destination": "Fig & Co"}),
        use_acts=use_acts,
    )
    city, name = Evidence(1.0, 0, "user", None, 10, 14), Evidence(1.0, 1, "system")  # the offer is two turns old
    assert last["Restaurants"].evidence == {"city": city, "name": name}
    assert last["Taxis"].value("destination") == "Fig & Co"
    assert last["Taxis"].evidence == {"destination": Evidence(1.0, 1, "system", ("Restaurants", "name"))}


def test_a_slot_can_be_corrected_and_cleared():
    turns = [
        user("In Oslo", Hotels={"city": "Oslo"}),
        user("No, Bergen", Hotels={"city": "Bergen"}),
        user("Forget it", Hotels={}),
    ]
    assert [each["Hotels"].value("city") for each in decoded(*turns)] == ["Oslo", "Bergen", None]


@pytest.mark.parametrize(
    ("confidence", "above", "expected"), [(0.6, 0.95, None), (0.99, 0.95, "Friday"), (0.99, None, None)]
)
def test_two_slots_share_words_only_if_both_are_sure(confidence, above, expected):
    context = TurnContext.of(next(histories(Dialogue("d", (user("Friday", Hotels={}),)), SCHEMA, [])), State())
    (sequence,) = inputs(context)
    output = blank_outputs(sequence, choices=2)
    for slot, probability in (("name", confidence), ("day", 1.0)):
        at = sequence.slots["Hotels", slot]
        output["update"][at] = [Choice(Operation.SPAN, sequence.utterances[0].start - at), Choice(Operation.KEEP)]
        output["update_probability"][at] = [probability, 1 - probability]
    frame = decode(context, [sequence], [output], above)["Hotels"]
    assert (frame.value("day"), frame.value("name")) == ("Friday", expected)


@pytest.mark.parametrize(("text", "bags"), [("Two seats", None), ("Two seats and 2 bags", "2")])
def test_a_mention_gives_one_slot_its_listed_value(text, bags):
    schema = Schema.of([Service("Fly", tuple(Slot(name, "", True, ("1", "2")) for name in ("seats", "spare_bags")))])
    (last,) = decoded(user(text, Fly={"seats": "2", "spare_bags": "2"}), schema=schema)
    assert (last["Fly"].value("seats"), last["Fly"].value("spare_bags")) == ("2", bags)


def test_slots_named_intent_and_count_are_ordinary():
    schema = Schema.of([Service("Homes", (Slot("intent"), Slot("count")), intents=(Intent("Find"),))])
    acts = (Act("OFFER", "count", ("2",), "Homes"), Act("INFORM_COUNT", "count", ("9",), "Homes"))
    acts += (Act("OFFER_INTENT", "intent", ("Find",), "Homes"), Act("REQUEST", "intent", (), "Homes"))
    wanted = {"intent": "rent", "count": "2"}
    (last,) = decoded(Turn("system", "", acts=acts), user("Yes, to rent", Homes=wanted), schema=schema)
    assert last.to_dict()["Homes"]["slot_values"] == wanted
    assert list(last["Homes"].offers) == ["count"]


def test_a_free_form_slot_takes_listed_and_unlisted_values():
    schema = Schema.of([Service("Eat", (Slot("food", possible_values=("barbeque", "thai")),))])
    states = decoded(user("barbecue", Eat={"food": "barbeque"}), user("no, Sami", Eat={"food": "Sami"}), schema=schema)
    assert [each["Eat"].value("food") for each in states] == ["barbeque", "Sami"]


def test_reordering_the_schema_changes_no_prediction():
    dialogues = first(SAMPLE.split("dev"), 3).dialogues
    backwards = Schema.of(replace(service, slots=service.slots[::-1]) for service in reversed(SCHEMA.values()))
    tracked = slot_values(restless_model().track(dialogues))
    assert any(values for states in tracked for values, *_ in states[-1].values())
    assert slot_values(restless_model().track(dialogues, backwards)) == tracked


def test_splitting_a_schema_over_sequences_changes_no_prediction(monkeypatch):
    dialogues = first(SAMPLE.split("dev"), 3).dialogues
    whole = slot_values(restless_model().track(dialogues))
    monkeypatch.setattr(pooled_features, "MAX_ELEMENTS", 5)
    assert slot_values(restless_model().track(dialogues)) == whole


def test_a_schema_far_beyond_one_sequence_is_tracked():
    towns = tuple(f"town {number}" for number in range(2000))
    slots = (*(Slot(f"detail {number}") for number in range(600)), Slot("town", "", True, towns))
    schema = Schema.of([Service("Big", slots)])
    wanted = {"detail 599": "blue", "town": "town 1234"}
    assert (
        decoded(user("A blue one in town 1234", Big=wanted), schema=schema)[0].to_dict()["Big"]["slot_values"] == wanted
    )
    ((tracked,),) = restless_model().track([talk("A blue one")], schema)
    assert tracked["Big"].slot_values.keys() <= {slot.name for slot in slots}


def test_user_side_labels_change_no_prediction(sgd_dev):
    dialogues = sgd_dev.dialogues[-3:]
    wrong = [d.with_states([State({name: Frame() for name in d.services})] * len(d.states)) for d in dialogues]
    tracked = restless_model().track(dialogues, sgd_dev.schema)
    assert restless_model().track([dialogue.unlabelled() for dialogue in dialogues], sgd_dev.schema) == tracked
    assert restless_model().track(wrong, sgd_dev.schema) == tracked


def test_a_service_without_intents_is_shown_one_that_is_never_reported():
    implying, schema = tiny_tracker(OnePassOptions(imply_intent=True)), Schema.of([Service("Vet", (Slot("day"),))])
    (history,) = histories(talk("On Friday"), schema, [])
    (sequence,) = implying.read(history)[1]
    assert set(sequence.positions[sequence.slots["Vet", "day"]].parents) == {
        sequence.services["Vet"],
        *sequence.intents["Vet"],
    }
    (example,) = implying.examples(history, state(Vet={"day": "Friday"}), np.random.default_rng(0))
    assert np.flatnonzero(example.streams["sequence"]["intent_weight"]).tolist() == list(sequence.intents["Vet"]) != []
    output = blank_outputs(sequence) | {"intent": np.arange(len(sequence.positions))}
    output["update"][:, :, 0] = Operation.KEEP
    assert decode(implying.read(history)[0], [sequence], [output], None)["Vet"].active_intent == "NONE"


def test_an_offer_in_plain_text_is_recalled_whether_or_not_the_user_accepts_it():
    schema = Schema.of([Service("Food", (Slot("kind", possible_values=("european", "modern european", "thai")),))])
    *_, history = histories(talk("Hi", "Modern European?", "No", "Fine.", "Thai"), schema, [State()] * 2)
    for last in (state(Food={"kind": "thai"}), state(Food={"kind": "modern european"})):
        assert TeacherForcing(history, last).previous["Food"].offers["kind"].value == "modern european"


@pytest.mark.parametrize("descriptions", ["pooled", "sentences"])
@pytest.mark.parametrize("elsewhere", ["Fig House", "Elm Lodge"])
def test_training_inputs_hold_nothing_from_later_labels(descriptions, elsewhere):
    learner = tiny_tracker(OnePassOptions(descriptions=descriptions, keep_unchanged=1))
    schema, nothing = Schema.of([Service("Inn", (Slot("name"),))]), state(Inn={})
    other = replace(talk(elsewhere).with_states([state(Inn={"name": elsewhere})]), id="other")
    seen = []
    for last in (state(Inn={"name": "Fig House"}), nothing):
        dialogue = talk("An inn", "Try Fig House.", "Is it far?", "No.", "Fine").with_states([nothing, nothing, last])
        _, asking, answering = labelled_turns(dialogue, schema, Gazetteer([dialogue, other]))
        seen.append(
            [each.streams for seed in range(10) for each in featurise(learner, asking, np.random.default_rng(seed))]
        )
        assert bool(TeacherForcing(answering.history, last).previous["Inn"].offers) == (elsewhere == "Fig House")
    np.testing.assert_equal(*seen)
