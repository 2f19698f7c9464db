"""What `train` keeps of a run and takes from an initial model, and the checks on stored weights."""

import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import STORED, records, small, stored_model, weights

import dst_jax
from dst_jax.cli import recipes
from dst_jax.cli.configuration import configure
from dst_jax.core.errors import UserError
from dst_jax.runtime import storage
from dst_jax.training import loop
from dst_jax.training.experiment import Experiment


@pytest.mark.parametrize("lost", ["checkpoints", "checkpoints/2"])
def test_a_run_without_checkpoints_is_not_trained_over(cli, tmp_path, lost):
    cli(*small("seq2seq", 2), "--out", tmp_path)
    before = weights(tmp_path), records(tmp_path), (tmp_path / "config.gin").read_text()
    shutil.rmtree(tmp_path / lost)
    with pytest.raises(SystemExit, match="has no checkpoint, so training would replace its model"):
        cli(*small("seq2seq", 3), "--out", tmp_path)
    assert (weights(tmp_path), records(tmp_path), (tmp_path / "config.gin").read_text()) == before


def test_a_run_stopped_before_its_first_checkpoint_starts_again(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="stopped"):
        patch.setattr(loop.Checkpoints, "save", lambda *arguments: sys.exit("stopped"))
        cli(*small("seq2seq", 2), "--out", tmp_path)
    before = weights(tmp_path)
    cli(*small("seq2seq", 2), "--out", tmp_path)
    assert weights(tmp_path) == before


def test_each_evaluation_has_a_checkpoint(cli, tmp_path):
    cli(*small("seq2seq", 3, "--gin.EVAL_PERIOD=2", "--gin.CHECKPOINT_PERIOD=0"), "--out", tmp_path)
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"2", "3"}


def test_a_model_that_was_moved_away_is_written_again(cli, tmp_path):
    cli(*small("seq2seq", 2), "--out", tmp_path / "run")
    before = weights(tmp_path / "run"), records(tmp_path / "run")
    shutil.move(tmp_path / "run" / "model", tmp_path / "moved")
    cli(*small("seq2seq", 2), "--out", tmp_path / "run")
    assert (weights(tmp_path / "run"), records(tmp_path / "run")) == before


@pytest.fixture
def initial(tmp_path):
    """A one-pass model whose options are not the defaults."""
    folder = shutil.copytree(STORED.with_name("format2") / "onepass" / "model", tmp_path / "initial")
    config = json.loads((folder / "config.json").read_text())
    config["tracker"] |= {"imply_intent": True, "share_above": None, "hide_acts": 0.25, "keep_unchanged": 0.9}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_unbound_options_are_those_of_the_initial_model(initial, tmp_path):
    (tmp_path / "mine.gin").write_text(f"INIT = {str(initial)!r}")
    files = [recipes.find("onepass_small_woz"), tmp_path / "mine.gin"]
    experiment, config = configure(files, {"OnePassOptions.hide_acts": "0.4"})
    options = experiment.tracker
    assert (options.imply_intent, options.share_above) == (True, None)
    assert (options.keep_unchanged, options.hide_acts) == (0.6, 0.4)  # the recipe's, and the command line's
    assert "OnePassOptions.imply_intent = True" in config
    assert not configure([recipes.find("golomb_paper_sgd"), files[1]], {})[0].tracker.hints


def test_an_initial_model_keeps_the_weights_that_other_options_leave_in_shape(cli, initial, tmp_path):
    train = ["train", "onepass_small_sample", "--init", initial, "--data", STORED / "corpus", "--out", tmp_path / "run"]
    cli(*train, "--gin.TRAIN_STEPS=1", "--gin.LEARNING_RATE=1e-9", "--gin.OnePassOptions.descriptions='sentences'")
    before, after = dst_jax.load(initial).weights, dst_jax.load(tmp_path / "run").weights
    assert before["input_facts"].shape != after["input_facts"].shape
    np.testing.assert_allclose(before["slot_hidden.kernel"], after["slot_hidden.kernel"], atol=1e-6)


def test_a_pretrained_model_passes_on_no_options(tmp_path):
    folder = shutil.copytree(STORED / "seq2seq" / "model", tmp_path / "model")
    recipe = [recipes.find("seq2seq_paper")], {"INIT": repr(str(folder)), "DATA": "sample"}
    default = configure(recipe[0], {"DATA": "sample"})[0].tracker
    assert configure(*recipe)[0].tracker != default
    (folder / "schema.json").write_text("[]")
    assert configure(*recipe)[0].tracker == default


@pytest.mark.parametrize("inherited", [True, False])
def test_a_run_resumes_whether_or_not_it_began_with_inherited_options(cli, initial, tmp_path, monkeypatch, inherited):
    train = ["train", "onepass_small_sample", "--init", initial, "--data", STORED / "corpus", "--out", tmp_path / "run"]
    with monkeypatch.context() as patch:
        if not inherited:  # as in 0.2
            patch.setattr(Experiment, "inherited_options", lambda self, folder: {})
        cli(*train, "--gin.TRAIN_STEPS=1")
    cli(*train, "--gin.TRAIN_STEPS=2")
    assert records(tmp_path / "run")[-1]["step"] == 2
    assert dst_jax.load(tmp_path / "run").tracker.options.imply_intent == inherited


def test_one_changed_bit_of_the_weights_is_refused(tmp_path):
    storage.save(stored_model("onepass"), tmp_path)
    dst_jax.load(tmp_path)
    data = bytearray((tmp_path / "model.safetensors").read_bytes())
    data[-4] ^= 1
    (tmp_path / "model.safetensors").write_bytes(data)
    with pytest.raises(UserError, match="do not match their checksum"):
        dst_jax.load(tmp_path)


def test_a_stored_difference_has_a_checksum(tmp_path, monkeypatch):
    model = stored_model("onepass")
    base = {name: np.asarray(weight) for name, weight in model.weights.items() if name.startswith("backbone.")}
    monkeypatch.setattr(storage, "_backbone", lambda name, tracker: base)
    storage.save_difference(model, tmp_path, str(STORED / "onepass" / "model"), rank=2)
    dst_jax.load(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))
    with pytest.raises(UserError, match="do not match their checksum"):
        dst_jax.load(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("fill", "message"), [(np.nan, "not finite"), (np.inf, "not finite"), (0, "all zeros")])
def test_damage_is_found_in_weights_that_have_no_checksum(tmp_path, version, fill, message):
    folder = shutil.copytree(STORED.with_name(f"format{version}") / "onepass" / "model", tmp_path / "model")
    arrays = load_file(folder / "model.safetensors")
    arrays["backbone.embedding"] = np.full_like(arrays["backbone.embedding"], fill)
    save_file(arrays, folder / "model.safetensors")
    with pytest.raises(UserError, match=f"damaged: backbone.embedding is {message}"):
        dst_jax.load(folder)
