"""Agreement with Transformers, whose outputs `record_references.py` recorded."""

import json
import os
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file
from support import MINILM, SIZES, T5_SMALL, tokenizer

from dst_jax.errors import UserError
from dst_jax.networks import decoding, pretrained
from dst_jax.networks.bert import Bert
from dst_jax.networks.layers import Mode
from dst_jax.networks.t5 import T5, T5Shape
from dst_jax.networks.weights import Blueprint
from dst_jax.trackers.seq2seq.tracker import BACKBONES

RECORDED = os.environ.get("DST_JAX_TEST_REFERENCES") or Path(__file__).with_name("references") / "transformers.json"
REFERENCES = json.loads(Path(RECORDED).read_text())
T5_MODELS = [name for name in REFERENCES["models"] if "t5" in name]
BERT_MODELS = [name for name in REFERENCES["models"] if "t5" not in name]
PEGASUS = str(Path(__file__).with_name("references") / "pegasus")  # small and random: no real one has been tried
REFERENCES["models"][PEGASUS] = json.loads(Path(PEGASUS, "recorded.json").read_text())


@cache
def load(name):
    shape = pretrained.load_architecture(name)
    blueprint = Blueprint(partial(BACKBONES.get(type(shape), Bert), shape))
    weights = pretrained.load_weights(name)
    blueprint.check(weights, name)
    return blueprint, jax.device_put(weights)


def assert_agrees(ours, recorded):
    np.testing.assert_allclose(ours[0, :, :: recorded["stride"]], recorded["values"], atol=1e-3, rtol=0)


def t5_logits(name, mode):
    (blueprint, weights), reference = load(name), REFERENCES["models"][name]
    inputs, target = np.array(reference["inputs"][1:2]), np.array([reference["target"]])
    return jax.jit(lambda w: blueprint.bind(w)(inputs, inputs * 0 + 1, target, target * 0 + 1, mode))(weights)


@pytest.mark.parametrize("name", T5_MODELS)
def test_t5_tokens_and_logits(name):
    reference = REFERENCES["models"][name]
    assert [tokenizer(name).encode(prompt.strip()).ids for prompt in reference["prompts"]] == reference["inputs"]
    assert_agrees(t5_logits(name, Mode()), reference["logits"])


def test_pegasus_logits_alone_and_packed_behind_another_example():
    (blueprint, weights), reference = load(PEGASUS), REFERENCES["models"][PEGASUS]
    assert_agrees(t5_logits(PEGASUS, Mode()), reference["logits"])
    rows = [np.array([[5, 6, 7, *tokens]]) for tokens in (reference["inputs"][1], reference["target"])]
    arrays = [array for row in rows for array in (row, 1 + (np.arange(row.size)[None] >= 3))]
    assert_agrees(jax.jit(lambda w: blueprint.bind(w)(*arrays, Mode()))(weights)[:, 3:], reference["logits"])


@pytest.mark.parametrize("beams", [1, 5])
@pytest.mark.parametrize("name", [*T5_MODELS, PEGASUS], ids=lambda name: Path(name).name)
def test_search(name, beams, monkeypatch):
    monkeypatch.setattr(decoding, "BATCH_SIZE", 4)
    (blueprint, weights), reference = load(name), REFERENCES["models"][name]
    generate = decoding.Generator(blueprint.bind, beams, REFERENCES["max_length"])
    assert generate(weights, reference["inputs"], [0] * 4) == reference["outputs"][str(beams)]


def test_an_output_longer_than_expected_is_decoded_again(monkeypatch):
    monkeypatch.setattr(decoding, "HEADROOM", 8)
    (blueprint, weights), reference = load(T5_SMALL), REFERENCES["models"][T5_SMALL]
    wanted = reference["outputs"]["5"][:1]
    assert len(wanted[0]) > 8
    assert (
        decoding.Generator(blueprint.bind, 5, REFERENCES["max_length"])(weights, reference["inputs"][:1], [0]) == wanted
    )


def test_t5_stays_finite_in_bfloat16_and_refuses_float16():
    logits = t5_logits(T5_SMALL, Mode("bfloat16"))
    assert jnp.isfinite(logits).all()
    assert (logits.argmax(-1) == t5_logits(T5_SMALL, Mode()).argmax(-1)).mean() > 0.8
    with pytest.raises(UserError, match="bfloat16"):
        Mode("float16")


@pytest.mark.parametrize("name", BERT_MODELS)
def test_bert_hidden_states(name):
    (blueprint, weights), reference = load(name), REFERENCES["models"][name]
    tokens, types = np.array([reference["tokens"]]), np.array([reference["types"]])
    length = tokens.shape[1]

    def hidden(weights):
        bert = blueprint.bind(weights)
        return bert(bert.embed(tokens), np.arange(length)[None], types, np.zeros((1, 1, length, length)), Mode())

    assert_agrees(jax.jit(hidden)(weights), reference["hidden"])


def test_a_folder_of_bfloat16_weights_loads(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    kernel = np.arange(6).reshape(2, 3).astype(jnp.bfloat16)
    save_file({"bert.encoder.layer.0.output.dense.weight": kernel}, tmp_path / "model.safetensors")
    assert pretrained.load_weights(str(tmp_path))["layers.0.mlp.down.kernel"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_unusable_models_are_named(tmp_path):
    with pytest.raises(UserError, match=r"no config\.json"):
        pretrained.load_architecture(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(UserError, match=r"'gpt2' model.*t5, pegasus, bert"):
        pretrained.load_architecture(str(tmp_path))
    with pytest.raises(UserError, match="neither a folder nor"):
        pretrained.load_architecture(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="should be"):
        Blueprint(partial(T5, T5Shape(vocabulary=9, decoder_layers=1, **SIZES))).check(load(MINILM)[1], "it")
