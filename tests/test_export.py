"""An export gives what the JAX network gives, runs without JAX, and never damages a folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import jax
import numpy as np
import pytest
from support import SAMPLE, SIZES, STORED, stored_model, tokenizer, written_turns

import dst_jax
from dst_jax import UserError, trackers
from dst_jax.core.dialogue import Turn
from dst_jax.core.schema import Schema, Service, Slot
from dst_jax.networks.configs import ModernBertConfig, RobertaConfig, T5Config
from dst_jax.networks.exporting.lowering import to_onnx
from dst_jax.networks.exporting.quantisation import quantised
from dst_jax.networks.exporting.runner import GraphRunner
from dst_jax.runtime import export, storage
from dst_jax.runtime.model import Model
from dst_jax.trackers.base import History
from dst_jax.trackers.onepass import OnePassOptions

DEV = SAMPLE.split("dev")
PIZZA = Schema.of([Service("pizza", (Slot("size"), Slot("toppings", is_list=True), Slot("sides", is_list=True)))])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "model"
    found = export.export(STORED / "onepass", folder, "int8")
    assert found.same_states == found.turns
    return folder


@pytest.mark.parametrize("family", [T5Config, RobertaConfig, ModernBertConfig])
def test_each_encoder_gives_the_same_outputs(family, tmp_path):
    words, rng = tokenizer(str(STORED / "vocabulary")), np.random.default_rng(0)
    more = {T5Config: {"decoder_layers": 1, "activation": "gelu_new"}, ModernBertConfig: {"layers": 2, "window": 4}}
    architecture = family(vocabulary=words.get_vocab_size(), **SIZES | more.get(family, {"activation": "relu"}))
    tracker = trackers.build(OnePassOptions(descriptions="sentences"), architecture, words)
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in tracker.network_def.shapes.items()}
    histories = [History(PIZZA, [Turn("user", "A large one with ham")], []), export.sample_histories("dev")[1]]
    storage.save_export(Model(tracker, jax.device_put(weights), PIZZA), tmp_path, "float32", histories)
    sequences, loaded = [tracker.read(history)[1][0] for history in histories], dst_jax.load(tmp_path)
    outputs = zip(tracker.encode(weights, sequences), loaded.tracker.encode(loaded.weights, sequences), strict=True)
    for sequence, (wanted, found) in zip(sequences, outputs, strict=True):
        slots = [query.position for query in sequence.queries]
        assert wanted.keys() == found.keys()
        for name in wanted:
            read = slots if name.startswith(("update", "offer")) else ...
            if f"{name}_probability" in wanted:  # masked choices tie
                possible = wanted[f"{name}_probability"][read] > 0
                assert (wanted[name][read] == found[name][read])[possible].all(), name
            else:
                np.testing.assert_allclose(found[name][read], wanted[name][read], atol=2e-4, err_msg=name)


def int8_errors(rows, kernel, sample):
    """Each row's error, as a share of its product's length."""
    inputs = {"x": jax.ShapeDtypeStruct(jax.export.symbolic_shape("1, length, 256"), np.float32)}
    graph = to_onnx(lambda given: {"y": given["x"] @ kernel}, inputs, [{"x": sample[None]}]).SerializeToString()
    assert len(graph) < 0.3 * kernel.nbytes
    found, wanted = GraphRunner(graph)({}, [{"x": rows[None]}])[0]["y"], rows @ kernel
    return np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1).clip(1e-9)


def test_int8_products_keep_small_rows_beside_huge_ones():
    rows, kernel = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((4, 256), (256, 128)))
    assert int8_errors(rows * np.float32([1e-3, 1, 1e5, 0])[:, None], kernel, rows).max() < 0.02


def test_calibration_halves_the_error_from_an_outlying_feature():
    rows, kernel = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((64, 256), (256, 128)))
    outlying, kernel[7] = rows.copy(), kernel[7] / 40
    outlying[:, 7] = 40
    assert int8_errors(outlying, kernel, outlying).mean() < 0.5 * int8_errors(outlying, kernel, rows).mean()


def test_no_pair_of_products_saturates_16_bits():
    kernel = np.random.default_rng(0).uniform(-1, 1, (129, 500)).astype(np.float32)
    levels, scales = quantised(kernel)
    assert 255 * np.abs(levels[:-1:2].astype(int) + levels[1::2]).max() <= np.iinfo(np.int16).max
    assert (np.abs(levels * scales - kernel) <= 0.501 * scales).all()


def test_commands_give_the_same_results_without_jax(cli, exported):
    absent = ["jax", "flax", "orbax", "gin", "matplotlib", "onnx"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from dst_jax.cli import main; main()"

    def light(*arguments):
        return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)

    options = ["--data", STORED / "corpus", "--json"]
    wanted = json.loads(cli("evaluate", STORED / "onepass", *options))["#ALL_SERVICES"]
    assert json.loads(light("evaluate", exported, *options).stdout)["#ALL_SERVICES"] == wanted
    assert "needs JAX, which the inference-only" in light("evaluate", STORED / "onepass", *options).stderr
    assert light("train", "onepass_small_sample", "--out", exported / "run").stderr.startswith("Error: This needs")


@pytest.mark.skipif("DST_JAX_TEST_LIGHT" not in os.environ, reason="`make test-inference` runs it")
def test_the_inference_only_install_tracks_evaluates_and_serves(exported):
    scripts = Path(os.environ["DST_JAX_TEST_LIGHT"], "bin")

    def run(program, *arguments):
        return subprocess.check_output([scripts / program, *arguments], text=True)

    installed = {package["name"].lower() for package in json.loads(run("pip", "list", "--format=json"))}
    assert installed.isdisjoint({"jax", "jaxlib", "flax", "orbax-checkpoint", "matplotlib"})
    run("python", "-Ic", "import babel.numbers, dateparser, dateutil, phonenumbers")  # typed values load them late
    assert "#ALL_SERVICES" in json.loads(run("dst-jax", "evaluate", exported, "--data", "sample", "--json"))
    turns = written_turns(DEV.dialogues[1])[:1]
    wanted = stored_model("onepass").session().extend(turns).to_dict()
    command = [scripts / "dst-jax", "serve", exported, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "Serving on" in line).split()[-1]
            assert json.load(urlopen(f"{address}/track", json.dumps({"turns": turns}).encode()))["state"] == wanted
        finally:
            server.terminate()


def test_onnx_runtime_reports_nothing(exported, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = f"""
import os, sys, dst_jax
seen = []
sys.addaudithook(lambda event, its: event == "import" and seen.append((its[0], "ORT_DISABLE_TELEMETRY" in os.environ)))
dst_jax.load({str(exported)!r})
assert {{disabled for name, disabled in seen if name == "onnxruntime"}} == {{True}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_session_moves_between_the_runtimes(exported):
    models, turns = (stored_model("onepass"), dst_jax.load(exported)), written_turns(DEV.dialogues[1])
    wanted, session = models[0].session(DEV.schema).extend(turns).to_dict(), models[0].session(DEV.schema)
    for number, turn in enumerate(turns):
        session = models[number // 2 % 2].restore(session.to_json())
        state = session.extend([turn])
    assert any(wanted.values())
    assert state.to_dict() == wanted


@pytest.mark.parametrize("name", ["golomb", "seq2seq"])
def test_other_trackers_are_refused(cli, tmp_path, name):
    with pytest.raises(SystemExit, match=f"Only a one-pass model can be exported, and this is a {name} one"):
        cli("export", STORED / name, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_export_is_neither_exported_nor_trained(cli, exported, tmp_path):
    with pytest.raises(SystemExit, match="is an export"):
        cli("export", exported, "--out", tmp_path)
    with pytest.raises(UserError, match="is an export"):
        storage.starting_point(OnePassOptions(), str(exported))


def test_an_export_refuses_bfloat16(cli, exported):
    with pytest.raises(SystemExit, match="Do not ask for bfloat16"):
        cli("evaluate", exported, "--data", "sample", "--bfloat16")


def test_a_trained_model_is_never_overwritten(cli, tmp_path):
    model = shutil.copytree(STORED / "onepass" / "model", tmp_path / "model")
    with pytest.raises(SystemExit, match="holds other files"):
        cli("export", model, "--out", model)


def test_an_export_that_differs_leaves_the_earlier_one(exported, monkeypatch):
    before = {path: path.read_bytes() for path in exported.iterdir()}
    monkeypatch.setitem(sys.modules[to_onnx.__module__].ELEMENTWISE, "max", "Min")
    with pytest.raises(UserError, match="differ from the model's"):
        export.export(STORED / "onepass", exported, "float32")
    assert {path: path.read_bytes() for path in exported.iterdir()} == before


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx.data", "model.safetensors"])
def test_a_damaged_file_is_named(exported, tmp_path, name):
    path = shutil.copytree(exported, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:-8] + b"damaged!")
    with pytest.raises(UserError, match=f"{name} is .*damaged"):
        dst_jax.load(path.parent)
