"""Agreement with Transformers, whose outputs `record_references.py` recorded."""

import json
import os
import re
import shutil
import threading
from functools import cache, partial
from pathlib import Path
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.numpy import save_file
from support import MINILM, SIZES, T5_SMALL, tokenizer

from dst_jax.core.errors import UserError
from dst_jax.networks import pretrained
from dst_jax.networks.beam_search import Rules, beam_search
from dst_jax.networks.bert import Bert
from dst_jax.networks.configs import END, T5Config
from dst_jax.networks.decoding import Request
from dst_jax.networks.drafts import Drafts
from dst_jax.networks.generation import Generator
from dst_jax.networks.layers import Dense, Mode
from dst_jax.networks.products import product
from dst_jax.networks.t5 import T5
from dst_jax.networks.weights import NetworkDef
from dst_jax.trackers.seq2seq.model import BACKBONES
from dst_jax.trackers.seq2seq.tracker import Seq2Seq

RECORDED = os.environ.get("DST_JAX_TEST_REFERENCES") or Path(__file__).with_name("references") / "transformers.json"
REFERENCES = json.loads(Path(RECORDED).read_text())
T5_MODELS = [name for name in REFERENCES["models"] if "t5" in name]
BERT_MODELS = [name for name in REFERENCES["models"] if "t5" not in name]
PEGASUS = str(Path(__file__).with_name("references") / "pegasus")  # small and random: no real one has been tried
REFERENCES["models"][PEGASUS] = json.loads(Path(PEGASUS, "recorded.json").read_text())


@cache
def load(name):
    shape = pretrained.load_architecture(name)
    network_def = NetworkDef(partial(BACKBONES.get(type(shape), Bert), shape))
    weights = pretrained.load_weights(name)
    network_def.check(weights, name)
    return network_def, jax.device_put(weights)


def assert_agrees(ours, recorded):
    np.testing.assert_allclose(ours[0, :, :: recorded["stride"]], recorded["values"], atol=1e-3, rtol=0)


def t5_logits(name, mode):
    (network_def, weights), reference = load(name), REFERENCES["models"][name]
    inputs, target = np.array(reference["inputs"][1:2]), np.array([reference["target"]])
    return jax.jit(lambda w: network_def.bind(w)(inputs, inputs * 0 + 1, target, target * 0 + 1, mode))(weights)


@pytest.mark.parametrize("name", T5_MODELS)
def test_t5_tokens_and_logits(name):
    reference = REFERENCES["models"][name]
    assert [tokenizer(name).encode(prompt.strip()).ids for prompt in reference["prompts"]] == reference["inputs"]
    assert_agrees(t5_logits(name, Mode()), reference["logits"])


def test_pegasus_logits_alone_and_packed_behind_another_example():
    (network_def, weights), reference = load(PEGASUS), REFERENCES["models"][PEGASUS]
    assert_agrees(t5_logits(PEGASUS, Mode()), reference["logits"])
    rows = [np.array([[5, 6, 7, *tokens]]) for tokens in (reference["inputs"][1], reference["target"])]
    arrays = [array for row in rows for array in (row, 1 + (np.arange(row.size)[None] >= 3))]
    assert_agrees(jax.jit(lambda w: network_def.bind(w)(*arrays, Mode()))(weights)[:, 3:], reference["logits"])


@pytest.mark.parametrize("beams", [1, 5])
@pytest.mark.parametrize("name", [*T5_MODELS, PEGASUS], ids=lambda name: Path(name).name)
def test_search(name, beams):
    (network_def, weights), reference = load(name), REFERENCES["models"][name]
    generate = Generator(network_def.bind, Rules(beams, REFERENCES["max_length"]))
    assert generate(weights, list(map(Request, reference["inputs"]))) == reference["outputs"][str(beams)]


def test_greedy_search_with_bfloat16_matrices_gives_the_same_outputs():
    (network_def, weights), reference = load(T5_SMALL), REFERENCES["models"][T5_SMALL]
    rounded = {n: x.astype(jnp.bfloat16) for n, x in weights.items() if re.fullmatch(Seq2Seq.matrices, f"backbone.{n}")}
    assert sum(x.size for x in rounded.values()) > 0.99 * sum(x.size for x in weights.values())
    generate = Generator(network_def.bind, Rules(1, REFERENCES["max_length"]))
    assert generate(weights | rounded, list(map(Request, reference["inputs"]))) == reference["outputs"]["1"]


@pytest.mark.parametrize("beams", [1, 5])
def test_plain_beam_search(beams):
    reference = REFERENCES["models"][PEGASUS]
    assert plain_search(Rules(beams, REFERENCES["max_length"]), reference["inputs"]) == reference["outputs"][str(beams)]


def plain_search(rules, inputs):
    network_def, weights = load(PEGASUS)
    padded = np.array([tokens + [0] * (40 - len(tokens)) for tokens in inputs])
    outputs = jax.jit(lambda w: beam_search(network_def.bind(w), padded, padded > 0, rules))(weights).tolist()
    return [output[: output.index(END) + 1] if END in output else output for output in outputs]


@pytest.mark.parametrize("rules", [Rules(1, 20), Rules(3, 12, label_smoothing=0.3), Rules(5, 60)], ids=str)
def test_fast_search_returns_what_plain_search_does_whatever_the_hints(rules):
    """The longest searches outgrow the first cache that they are given."""
    (network_def, weights), rng = load(PEGASUS), np.random.default_rng(0)
    inputs = [rng.integers(2, 48, size).tolist() for size in rng.integers(1, 40, 13)]
    wanted, generate = plain_search(rules, inputs), Generator(network_def.bind, rules)
    for hints in ([[]] * 13, wanted, wanted[::-1], inputs):
        requests = [Request(tokens, [hint]) for tokens, hint in zip(inputs, hints, strict=True)]
        assert generate(weights, requests) == wanted
        assert generate(weights, requests[:1]) == wanted[:1]


def test_an_interrupted_search_does_not_wait_for_its_other_thread(monkeypatch):
    (network_def, weights), interrupted, begun = load(PEGASUS), threading.Event(), []

    def drafts(hints):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        begun.append(hints)
        return Drafts(hints)

    monkeypatch.setattr("dst_jax.networks.decoding.Drafts", drafts)
    with pytest.raises(KeyboardInterrupt):
        Generator(network_def.bind, Rules(1, 8))(weights, [Request([5, 6, 7])] * 200)
    assert len(begun) < 50


def test_search_follows_a_change_of_weights():
    (network_def, weights), requests = load(PEGASUS), [Request([5, 6, 7])]
    other, generate = {name: -weight for name, weight in weights.items()}, Generator(network_def.bind, Rules(1, 8))
    before = generate(weights, requests)
    assert before != generate(other, requests) == Generator(network_def.bind, Rules(1, 8))(other, requests)


def test_label_smoothing_costs_a_sure_token_nothing():
    smoothed = jnp.log(jnp.array([0.9, *[0.001] * 100]))
    assert Rules(1, 8, label_smoothing=0.1).choices(smoothed, 1)[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shapes", [((3, 8), (8, 5)), ((40, 4), (4, 9)), ((2, 7, 6), (2, 6, 3))], ids=str)
def test_a_product_and_its_gradients_are_those_of_matmul(shapes):
    operands = [np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in shapes]
    np.testing.assert_allclose(product(*operands), np.matmul(*operands), atol=1e-5)
    ours, theirs = (jax.grad(lambda x, f=f: jnp.sin(f(*x)).sum())(operands) for f in (product, jnp.matmul))
    for mine, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, wanted, atol=1e-4)


@pytest.mark.parametrize("shapes", [((3, 8), (8, 5)), ((40, 9), (9, 4)), ((2, 7, 6), (2, 6, 30))], ids=str)
def test_a_bfloat16_product_and_its_gradients_are_near_those_in_float32(shapes):
    rounded = [jnp.asarray(np.random.default_rng(0).normal(size=shape), jnp.bfloat16) for shape in shapes]
    exact = [operand.astype(jnp.float32) for operand in rounded]
    np.testing.assert_allclose(jax.jit(product)(*rounded), np.matmul(*exact), atol=1e-5)
    ours = jax.jit(jax.grad(lambda x: jnp.sin(product(*x)).sum()))(rounded)
    for mine, wanted in zip(ours, jax.grad(lambda x: jnp.sin(jnp.matmul(*x)).sum())(exact), strict=True):
        np.testing.assert_allclose(mine.astype(jnp.float32), wanted, atol=0.05, rtol=0.02)


def test_a_bias_gradient_in_bfloat16_counts_every_row():
    def total(dense):
        return dense(jnp.ones((1001, 2), jnp.bfloat16)).astype(jnp.float32).sum()

    gradient = jax.jit(jax.grad(total))(Dense(nnx.Rngs(0), embed=2, mlp=3))
    assert gradient.bias[...].tolist() == [1001] * 3


def test_t5_stays_finite_in_bfloat16_and_refuses_float16():
    logits = t5_logits(T5_SMALL, Mode("bfloat16"))
    assert jnp.isfinite(logits).all()
    assert (logits.argmax(-1) == t5_logits(T5_SMALL, Mode()).argmax(-1)).mean() > 0.8
    with pytest.raises(UserError, match="bfloat16"):
        Mode("float16")


@pytest.mark.parametrize("name", BERT_MODELS)
def test_bert_hidden_states(name):
    (network_def, weights), reference = load(name), REFERENCES["models"][name]
    tokens, types = np.array([reference["tokens"]]), np.array([reference["types"]])
    length = tokens.shape[1]

    def hidden(weights):
        bert = network_def.bind(weights)
        return bert(bert.embed(tokens), np.arange(length)[None], types, np.zeros((1, 1, length, length)), Mode())

    assert_agrees(jax.jit(hidden)(weights), reference["hidden"])


def test_a_folder_of_bfloat16_weights_loads(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    kernel = np.arange(6).reshape(2, 3).astype(jnp.bfloat16)
    save_file({"bert.encoder.layer.0.output.dense.weight": kernel}, tmp_path / "model.safetensors")
    assert pretrained.load_weights(str(tmp_path))["layers.0.mlp.down.kernel"].tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("tied", ["model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens"])
def test_shards_load_with_the_embedding_under_any_of_its_names(tmp_path, tied):
    shutil.copy(Path(PEGASUS, "config.json"), tmp_path)
    stored = pretrained.read_safetensors(Path(PEGASUS, "model.safetensors"))
    stored[f"{tied}.weight"] = stored.pop("model.shared.weight")
    files = {name: f"model-0000{number % 2 + 1}-of-00002.safetensors" for number, name in enumerate(stored)}
    for file in set(files.values()):
        save_file({name: stored[name] for name in stored if files[name] == file}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    np.testing.assert_equal(pretrained.load_weights(str(tmp_path)), pretrained.load_weights(PEGASUS))
    assert list(pretrained.load_weights(str(tmp_path), {"embedding"})) == ["embedding"]
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(UserError, match="has no model-00002-of-00002"):
        pretrained.load_weights(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "read"), [("model.safetensors", "load_weights"), ("tokenizer.json", "load_tokenizer")]
)
def test_a_file_that_the_hub_lacks_is_named_with_its_conversion(monkeypatch, name, read):
    def download(repository, file, revision):
        if file != "config.json":
            raise RemoteEntryNotFoundError("404", response=Mock(headers={}))
        return Path(PEGASUS, file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(UserError, match=rf"(?s)old/pegasus has no {name}.*AutoModelForSeq2SeqLM.* old/pegasus$"):
        getattr(pretrained, read)("old/pegasus")


def test_unusable_models_are_named(tmp_path):
    with pytest.raises(UserError, match=r"no config\.json"):
        pretrained.load_architecture(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(UserError, match=r"'gpt2' model.*t5, pegasus, bert"):
        pretrained.load_architecture(str(tmp_path))
    with pytest.raises(UserError, match="neither a folder nor"):
        pretrained.load_architecture(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="should be"):
        NetworkDef(partial(T5, T5Config(vocabulary=9, decoder_layers=1, **SIZES))).check(load(MINILM)[1], "it")
