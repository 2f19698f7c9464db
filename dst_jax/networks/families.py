"""For each Hugging Face architecture, how its config and its weights' names become ours."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from dst_jax.networks.configs import RELATIVE_POSITIONS

# Regex rewrites, applied in order to each Hugging Face weight name. A weight renamed to `kernel` is transposed.
# A name with `a+b` is a fused weight, which is split along its output axis into `a` and `b`.
T5_NAMES = {
    r"^shared\.weight": "embedding",
    r"^lm_head": "output",
    r"\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias\.weight": "_bias.table",
    r"\.final_layer_norm": "_norm",
    r"\.block": "",
    r"layer\.0\.layer_norm": "attention_norm",
    r"^(decoder\.\d+)\.layer\.1\.layer_norm": r"\1.cross_norm",
    r"layer\.\d\.layer_norm": "mlp_norm",
    r"layer\.0\.SelfAttention": "attention",
    r"layer\.1\.EncDecAttention": "cross",
    r"layer\.\d\.DenseReluDense": "mlp",
    r"\.q\.": ".query.",
    r"\.k\.": ".key.",
    r"\.v\.": ".value.",
    r"\.o\.": ".output.",
    r"\.wi(_0)?\.": ".up.",
    r"\.wi_1\.": ".linear.",
    r"\.wo\.": ".down.",
    r"norm\.weight": "norm.scale",
    r"weight$": "kernel",
}
PEGASUS_NAMES = {
    r"^model\.": "",
    r"^shared\.weight": "embedding",
    r"^final_logits_bias": "output_bias",
    r"coder\.layer_norm": "coder_norm",
    r"\.layers": "",
    r"final_layer_norm": "mlp_norm",
    r"_layer_norm": "_norm",
    r"self_attn": "attention",
    r"encoder_attn": "cross",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "output",
    r"fc1": "mlp.up",
    r"fc2": "mlp.down",
    r"norm\.weight": "norm.scale",
    r"weight$": "kernel",
}
BERT_NAMES = {
    r"^(bert|roberta)\.": "",
    r"^embeddings\.word_embeddings\.weight": "embedding",
    r"^embeddings\.position_embeddings\.weight": "position_embedding",
    r"^embeddings\.token_type_embeddings\.weight": "type_embedding",
    r"^embeddings\.LayerNorm": "embedding_norm",
    r"^encoder\.layer": "layers",
    r"attention\.self": "attention",
    r"attention\.output\.dense": "attention.output",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "mlp.up",
    r"output\.dense": "mlp.down",
    r"output\.LayerNorm": "mlp_norm",
    r"norm\.(weight|gamma)": "norm.scale",
    r"norm\.beta": "norm.bias",
    r"weight$": "kernel",
}

MODERNBERT_NAMES = {
    r"^model\.": "",
    r"^embeddings\.tok_embeddings\.weight": "embedding",
    r"^embeddings\.norm": "embedding_norm",
    r"attn": "attention",
    r"Wqkv": "query+key+value",
    r"attention\.Wo": "attention.output",
    r"Wi": "up+linear",
    r"Wo": "down",
    r"norm\.weight": "norm.scale",
    r"weight$": "kernel",
}


def _t5_config(config: dict[str, Any]) -> dict[str, Any]:
    projection = config.get("feed_forward_proj", "relu")
    return {
        "width": config["d_model"],
        "layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "heads": config["num_heads"],
        "head_width": config["d_kv"],
        "hidden_width": config["d_ff"],
        "activation": "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-"),
        "gated": projection.startswith("gated-"),
        "epsilon": config.get("layer_norm_epsilon", 1e-6),
        "tied_output": config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
        "distance_buckets": config.get("relative_attention_num_buckets", 32),
        "max_distance": config.get("relative_attention_max_distance", 128),
    }


def _pegasus_config(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "width": config["d_model"],
        "layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "heads": config["encoder_attention_heads"],
        "head_width": config["d_model"] // config["encoder_attention_heads"],
        "hidden_width": config["encoder_ffn_dim"],
        "activation": config["activation_function"],
        "scaled_embedding": config.get("scale_embedding", False),
    }


def _encoder_sizes(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "width": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "head_width": config["hidden_size"] // config["num_attention_heads"],
        "hidden_width": config["intermediate_size"],
    }


def _bert_config(config: dict[str, Any]) -> dict[str, Any]:
    return _encoder_sizes(config) | {
        "activation": config["hidden_act"],
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "positions": config["max_position_embeddings"],
        "token_types": config["type_vocab_size"],
    }


def _roberta_config(config: dict[str, Any]) -> dict[str, Any]:
    offset = config.get("pad_token_id", 1) + 1
    positions = config["max_position_embeddings"] - offset
    return _bert_config(config) | {"family": "roberta", "positions": positions, "position_offset": offset}


def _modernbert_config(config: dict[str, Any]) -> dict[str, Any]:
    """Reads both layouts: per-layer types and rotary settings (Transformers 5), or three scalars (Transformers 4)."""
    is_global = [kind == "full_attention" for kind in config.get("layer_types") or ()]
    every = [*is_global, True].index(True, 1) if is_global else config.get("global_attn_every_n_layers", 3)
    rotary = config.get("rope_parameters") or {
        "full_attention": {"rope_theta": config["global_rope_theta"]},
        "sliding_attention": {"rope_theta": config["local_rope_theta"]},
    }
    unsupported = {name: config.get(name) for name in ("attention_bias", "mlp_bias", "norm_bias", "rope_scaling")} | {
        "layer_types": is_global != [index % every == 0 for index in range(len(is_global))],
        "rope_type": any(each.get("rope_type", "default") != "default" for each in rotary.values()),
    }
    for name in filter(unsupported.get, unsupported):
        raise msgspec.ValidationError(repr(name))
    return _encoder_sizes(config) | {
        "activation": config["hidden_activation"],
        "epsilon": config.get("norm_eps", 1e-5),
        "positions": min(config["max_position_embeddings"], RELATIVE_POSITIONS),
        "global_every": every,
        "window": config["local_attention"],
        "global_theta": rotary["full_attention"]["rope_theta"],
        "local_theta": rotary["sliding_attention"]["rope_theta"],
    }


FAMILIES: dict[str, tuple[Callable[[dict[str, Any]], dict[str, Any]], dict[str, str]]] = {
    "t5": (_t5_config, T5_NAMES),
    "pegasus": (_pegasus_config, PEGASUS_NAMES),
    "bert": (_bert_config, BERT_NAMES),
    "roberta": (_roberta_config, BERT_NAMES),
    "xlm-roberta": (_roberta_config, BERT_NAMES),
    "modernbert": (_modernbert_config, MODERNBERT_NAMES),
}


def renamed(name: str, rewrites: dict[str, str]) -> str:
    for pattern, replacement in rewrites.items():
        name = re.sub(pattern, replacement, name)
    return name
