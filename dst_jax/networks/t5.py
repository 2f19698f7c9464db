"""T5 (Raffel et al., 2020), in its 1.0 form and the gated form of 1.1 and Flan."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from dst_jax.networks.layers import (
    Attention,
    Dense,
    FeedForward,
    Memory,
    Mode,
    Norm,
    Shape,
    attention_bias,
    parameter,
    run_layers,
    same_segment,
)

START, END = 0, 1  # token ids; START is also padding


class T5Shape(Shape, frozen=True, kw_only=True, tag="t5"):
    decoder_layers: int
    tied_output: bool = True
    distance_buckets: int = 32
    max_distance: int = 128


class RelativeBias(nnx.Module):
    """A learned attention bias for each bucket of distance: exact when near, logarithmic when far."""

    def __init__(self, shape: T5Shape, rngs: nnx.Rngs, *, causal: bool) -> None:
        self.causal, self.reach = causal, shape.max_distance
        self.table = parameter(rngs, shape.width**-0.5, buckets=shape.distance_buckets, heads=shape.heads)

    def __call__(self, queries: Int[Array, " query"], keys: Int[Array, " key"]) -> Float[Array, "1 heads query key"]:
        offsets = jnp.clip(keys[None, :] - queries[:, None], -self.reach, self.reach)
        by_offset = self.table[...][self._buckets()].T
        return by_offset[None, :, offsets + self.reach]

    def _buckets(self) -> np.ndarray:
        offsets = np.arange(-self.reach, self.reach + 1)
        count = self.table.shape[0] // (1 if self.causal else 2)
        distance = np.maximum(-offsets, 0) if self.causal else np.abs(offsets)
        exact = count // 2
        fraction = np.log(np.maximum(distance, 1) / exact, dtype=np.float32) / math.log(self.reach / exact)
        far = np.minimum(exact + (fraction * (count - exact)).astype(int), count - 1)
        return np.where(distance < exact, distance, far) + (0 if self.causal else count * (offsets > 0))


class EncoderLayer(nnx.Module):
    def __init__(self, shape: T5Shape, rngs: nnx.Rngs) -> None:
        self.attention_norm = Norm(shape, centred=False)
        self.attention = Attention(shape, rngs, bias=False, scaled=False)
        self.mlp_norm = Norm(shape, centred=False)
        self.mlp = FeedForward(shape, rngs, bias=False)

    def __call__(self, x: Array, bias: Array, *, mode: Mode) -> Array:
        normed = self.attention_norm(x)
        x += self.attention(normed, self.attention.remember(normed), bias, mode.fork(0))
        return x + self.mlp(self.mlp_norm(x), mode.fork(1))


class DecoderLayer(nnx.Module):
    def __init__(self, shape: T5Shape, rngs: nnx.Rngs) -> None:
        self.attention_norm = Norm(shape, centred=False)
        self.attention = Attention(shape, rngs, bias=False, scaled=False)
        self.cross_norm = Norm(shape, centred=False)
        self.cross = Attention(shape, rngs, bias=False, scaled=False)
        self.mlp_norm = Norm(shape, centred=False)
        self.mlp = FeedForward(shape, rngs, bias=False)

    def __call__(self, x: Array, bias: Array, encoded: Array, source_bias: Array, *, mode: Mode) -> Array:
        return self.attend(x, self.remember(x), bias, self.cross.remember(encoded), source_bias, mode)

    def remember(self, x: Array) -> Memory:
        return self.attention.remember(self.attention_norm(x))

    def attend(self, x: Array, own: Memory, bias: Array, source: Memory, source_bias: Array, mode: Mode) -> Array:
        x += self.attention(self.attention_norm(x), own, bias, mode.fork(0))
        x += self.cross(self.cross_norm(x), source, source_bias, mode.fork(1))
        return x + self.mlp(self.mlp_norm(x), mode.fork(2))


class Cache(NamedTuple):
    """Keys and values for decoding. All beams of an input share one row of each."""

    own: list[Memory]  # step-major: entry `step * beams + beam`
    source: list[Memory]
    source_bias: Float[Array, "batch 1 1 source"]


class T5(nnx.Module):
    """Rows may be packed: a token attends only within its segment."""

    def __init__(self, shape: T5Shape, rngs: nnx.Rngs) -> None:
        self.embedding = parameter(rngs, 1.0, vocab=shape.vocabulary, embed=shape.width)
        self.encoder_bias = RelativeBias(shape, rngs, causal=False)
        self.encoder = nnx.List(EncoderLayer(shape, rngs) for _ in range(shape.layers))
        self.encoder_norm = Norm(shape, centred=False)
        self.decoder_bias = RelativeBias(shape, rngs, causal=True)
        self.decoder = nnx.List(DecoderLayer(shape, rngs) for _ in range(shape.decoder_layers))
        self.decoder_norm = Norm(shape, centred=False)
        self.output = None if shape.tied_output else Dense(rngs, bias=False, embed=shape.width, vocab=shape.vocabulary)

    def __call__(
        self,
        inputs: Int[Array, "batch source"],
        input_segments: Int[Array, "batch source"],
        targets: Int[Array, "batch target"],
        target_segments: Int[Array, "batch target"],
        mode: Mode,
    ) -> Float[Array, "batch target vocabulary"]:
        """The logits of each target token, given those before it."""
        encoded = self.encode(inputs, input_segments, mode.fork(0))
        steps = jnp.arange(targets.shape[1])
        continues = (target_segments == jnp.roll(target_segments, 1, axis=1)) & (steps > 0)
        x = self._embed(jnp.where(continues, jnp.roll(targets, 1, axis=1), START), mode.fork(1))
        visible = same_segment(target_segments, target_segments) & (steps[:, None] >= steps)
        bias = self.decoder_bias(steps, steps) + attention_bias(visible)
        source_bias = attention_bias(same_segment(target_segments, input_segments))
        return self._logits(run_layers(self.decoder, x, mode.fork(2), bias, encoded, source_bias), mode.fork(3))

    def encode(
        self, inputs: Int[Array, "batch source"], segments: Int[Array, "batch source"], mode: Mode
    ) -> Float[Array, "batch source width"]:
        steps = jnp.arange(inputs.shape[1])
        bias = self.encoder_bias(steps, steps) + attention_bias(same_segment(segments, segments))
        x = run_layers(self.encoder, self._embed(inputs, mode.fork(0)), mode.fork(1), bias)
        return mode.fork(2).drop(self.encoder_norm(x), 0)

    def start(self, inputs: Int[Array, "batch source"], segments: Int[Array, "batch source"], entries: int) -> Cache:
        """Encodes one input a row, and makes room for `entries` decoded tokens."""
        encoded = self.encode(inputs, segments, Mode())
        source = [layer.cross.remember(encoded) for layer in self.decoder]
        batch, heads, _, head_width = source[0].keys.shape
        empty = jnp.zeros((batch, heads, entries, head_width))
        return Cache([Memory(empty, empty)] * len(source), source, attention_bias(segments[:, None, :] > 0))

    def extend(
        self, cache: Cache, tokens: Int[Array, "batch beams"], step: Array, visible: Bool[Array, "batch beams entries"]
    ) -> tuple[Float[Array, "batch beams vocabulary"], Cache]:
        """Feeds each beam its next token. `visible` marks the cache entries on the beam's own path."""
        beams = tokens.shape[1]
        bias = self.decoder_bias(step[None], jnp.arange(visible.shape[2]) // beams) + attention_bias(visible)
        x, own = self._embed(tokens, Mode()), []
        for layer, past, source in zip(self.decoder, cache.own, cache.source, strict=True):
            pairs = zip(past, layer.remember(x), strict=True)
            own.append(Memory(*(jax.lax.dynamic_update_slice_in_dim(old, new, step * beams, 2) for old, new in pairs)))
            x = layer.attend(x, own[-1], bias, source, cache.source_bias, Mode())
        return self._logits(x, Mode()), cache._replace(own=own)

    def _embed(self, tokens: Array, mode: Mode) -> Array:
        return mode.drop(self.embedding[...][tokens].astype(mode.dtype), 0)

    def _logits(self, x: Array, mode: Mode) -> Array:
        x = mode.drop(self.decoder_norm(x), 0)
        if self.output is not None:
            return self.output(x).astype(jnp.float32)
        flat = x.reshape(-1, x.shape[-1]) * x.shape[-1] ** -0.5
        logits = jnp.einsum("tw,vw->tv", flat, self.embedding[...].astype(x.dtype))
        return logits.reshape(*x.shape[:-1], -1).astype(jnp.float32)
