"""Leaving a domain out, fractions of the data, early stopping, and a recipe's settings."""

import inspect
import json
import re
import shutil

import pytest
from support import SAMPLE, STORED, records, small, state, talk, tiny_tracker, weights

from dst_jax.cli import recipes
from dst_jax.cli.configuration import CONFIGURABLES, configure
from dst_jax.cli.meanings import meaning
from dst_jax.core.errors import UserError
from dst_jax.core.schema import Schema, Service, Slot
from dst_jax.data import Split, open_corpus
from dst_jax.data.mixtures import without_services
from dst_jax.data.provenance import Provenance
from dst_jax.data.subsets import in_domain, sampled, without_domain
from dst_jax.trackers.onepass import OnePassOptions
from dst_jax.training.datasets import dialogues


def data(**settings):
    return configure([recipes.find("onepass_small_sample")], {k: repr(v) for k, v in settings.items()})[0].data


def test_a_dialogue_with_another_domain_stays_and_loses_the_left_out_labels():
    schema = Schema.of(Service(name, (Slot("to"),)) for name in ("taxi", "train"))
    taxi, train = {"taxi": {"to": "Ely"}}, {"train": {"to": "Ely"}}
    dialogues = [talk(text).with_states([state(**s)]) for text, s in (("a", taxi), ("b", taxi | train), ("c", {}))]
    left = without_domain(Split(schema, dialogues), in_domain(schema, "Taxi"))
    assert list(left.schema) == ["train"]
    assert [(d.turns[0].text, d.states) for d in left.dialogues] == [("b", [state(**train)]), ("c", [state()])]


def test_leaving_out_a_domain_of_sgd_leaves_no_trace_of_its_services(sgd_dev):
    services = in_domain(sgd_dev.schema, "hotels")
    left = without_domain(sgd_dev, services)
    assert services == {"Hotels_1", "Hotels_4"}
    assert [d.id for d in left.dialogues] == [d.id for d in sgd_dev.dialogues if services.isdisjoint(d.services)]


def test_an_empty_frame_does_not_hold_a_dialogue_out(corpora):
    split = open_corpus(corpora / "multiwoz22-sample").split("dev")  # it has a frame for every service in every turn
    left = without_services(split, ["^police$"])
    assert (len(left.dialogues), list(left.faults())) == (len(split.dialogues), [])


def test_a_left_out_domain_is_in_neither_train_nor_dev():
    dev, chosen = SAMPLE.split("dev"), data(LEAVE_OUT="taxis")
    tracker = tiny_tracker(OnePassOptions())
    assert Provenance().then(chosen.load(tracker).sources).seen(dev) == dev.schema.keys() - {"Taxis"}
    assert "Taxis" not in chosen._dev_split(SAMPLE).schema
    with pytest.raises(UserError, match="Did you mean 'Taxis'"):
        data(LEAVE_OUT="taxi").load(tracker)


def test_fractions_are_seeded_and_nested():
    ids = [f"d{number}" for number in range(1000)]
    one, five, ten = (sampled(ids, fraction, 0) for fraction in (0.01, 0.05, 0.1))
    assert (len(one), len(five), len(ten)) == (10, 50, 100)
    assert one < five < ten == sampled(ids[::-1], 0.1, 0)
    assert len(ten & sampled(ids, 0.1, 1)) < 25


def test_a_recipes_seed_draws_its_fraction_of_the_first_corpus():
    def drawn(seed):
        _, _, train = data(DATA=["sample", "sample:0.5"], TRAIN_FRACTION=0.05, SEED=seed)._opened()
        return [[dialogue.id for dialogue in split.dialogues] for (split,) in train]

    assert list(map(len, drawn(0))) == [8, 160]
    assert drawn(0) == drawn(0) != drawn(1)
    with pytest.raises(UserError, match="fraction cannot be 5"):
        data(TRAIN_FRACTION=5)


def test_training_stops_when_patience_runs_out_and_stays_stopped(cli, tmp_path, monkeypatch):
    scores = iter([0.2, 0.1, 0.5, 0.5, 0.4, 0.3])
    monkeypatch.setattr(dialogues, "_evaluate", lambda *arguments: {"joint_goal_accuracy": next(scores)})

    def train(steps, patience):
        cli(*small("seq2seq", steps, "--gin.EVAL_PERIOD=1", f"--gin.Periods.patience={patience}"), "--out", tmp_path)
        return records(tmp_path)[-1]["step"], weights(tmp_path)

    _, best = train(4, 2)  # the tie at step 4 is kept, but is no gain
    assert train(20, 2) == train(20, 2) == (5, best)
    assert train(20, 3) == (6, best)


def test_patience_that_could_never_run_out_is_refused(cli, tmp_path):
    with pytest.raises(SystemExit, match="Set EVAL_PERIOD too"):
        cli("train", "onepass_small_woz", "--gin.PATIENCE=2", "--out", tmp_path / "run")
    start = [STORED / "seq2seq" / "config.gin", f"--gin.INIT={STORED / 'vocabulary'}", "--gin.EVAL_PERIOD=1"]
    corpus = shutil.copytree(STORED / "corpus", tmp_path / "corpus", ignore=shutil.ignore_patterns("dev.*"))
    with pytest.raises(SystemExit, match="needs a dev split"):
        cli("train", *start, "--data", corpus, "--gin.Periods.patience=2", "--out", tmp_path / "run")


def test_every_setting_has_a_meaning():
    fields = [f"{name}.{field}" for name, kind in CONFIGURABLES.items() for field in inspect.signature(kind).parameters]
    assert [field for field in fields if not meaning(field)] == []


@pytest.mark.parametrize("recipe", ["onepass_adapt", "t5_small_woz", "pretrain_tiny_gsg"])
def test_a_recipes_listed_settings_are_the_ones_that_it_takes(cli, recipe):
    listed, files = json.loads(cli("recipes", recipe, "--json"))["settings"], [recipes.find(recipe)]
    experiment, config = configure(files, {})
    assert listed["TRAIN_STEPS"]["value"] == experiment.steps
    assert all(setting["meaning"] for setting in listed.values())
    assert configure(files, {name: setting["gin"] for name, setting in listed.items()})[1] == config
    assert f"BATCH_SIZE = {experiment.batching.batch_size}\n    The rows in a batch" in cli("recipes", recipe)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DROPOUT_RAT", "0.5"),
        ("DROPOUT_RATE", "0.5"),
        ("AdamW.learning_rat", "0.5"),
        ("Prose.held_ou", "[]"),
        ("beams", "2"),
    ],
)
def test_the_hint_for_an_unknown_setting_is_one_that_is_taken(name, value):
    files = [recipes.find("t5_small_woz")]
    with pytest.raises(UserError) as error:
        configure(files, {name: value})
    offered = re.search(r"Did you mean '(.+)'", str(error.value))[1]
    assert f"{offered} = {value}" in configure(files, {offered: value})[1]
