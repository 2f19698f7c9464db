"""What T5 and Pegasus share: pre-normalised encoder and decoder stacks, and decoding over a cache."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from dst_jax.networks.layers import (
    Attention,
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
from dst_jax.networks.products import product

START, END = 0, 1  # token ids in both families; START is also padding


class EncoderDecoderShape(Shape, frozen=True, kw_only=True):
    decoder_layers: int


class EncoderLayer(nnx.Module):
    """A `standard` layer has the original Transformer's biases, centred norms and scaled attention. T5 has none."""

    def __init__(self, shape: Shape, rngs: nnx.Rngs, *, standard: bool) -> None:
        self.attention_norm = Norm(shape, centred=standard)
        self.attention = Attention(shape, rngs, bias=standard, scaled=standard)
        self.mlp_norm = Norm(shape, centred=standard)
        self.mlp = FeedForward(shape, rngs, bias=standard)

    def __call__(self, x: Array, bias: Array, *, mode: Mode) -> Array:
        normed = self.attention_norm(x)
        x += self.attention(normed, self.attention.remember(normed), bias, mode.fork(0))
        return x + self.mlp(self.mlp_norm(x), mode.fork(1))


class DecoderLayer(nnx.Module):
    def __init__(self, shape: Shape, rngs: nnx.Rngs, *, standard: bool) -> None:
        self.attention_norm = Norm(shape, centred=standard)
        self.attention = Attention(shape, rngs, bias=standard, scaled=standard)
        self.cross_norm = Norm(shape, centred=standard)
        self.cross = Attention(shape, rngs, bias=standard, scaled=standard)
        self.mlp_norm = Norm(shape, centred=standard)
        self.mlp = FeedForward(shape, rngs, bias=standard)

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


class EncoderDecoder(nnx.Module):
    """Rows may be packed: a token attends only within its segment. A family says how positions enter."""

    def __init__(self, shape: EncoderDecoderShape, rngs: nnx.Rngs, *, standard: bool, deviation: float) -> None:
        self.embedding = parameter(rngs, deviation, vocab=shape.vocabulary, embed=shape.width)
        self.encoder = nnx.List(EncoderLayer(shape, rngs, standard=standard) for _ in range(shape.layers))
        self.encoder_norm = Norm(shape, centred=standard)
        self.decoder = nnx.List(DecoderLayer(shape, rngs, standard=standard) for _ in range(shape.decoder_layers))
        self.decoder_norm = Norm(shape, centred=standard)

    def embed(self, tokens: Int[Array, "batch length"], positions: Int[Array, "#batch #length"]) -> Array:
        raise NotImplementedError

    def project(self, x: Float[Array, "tokens width"]) -> Float[Array, "tokens vocabulary"]:
        raise NotImplementedError

    def position_bias(self, queries: Int[Array, " query"], keys: Int[Array, " key"], *, causal: bool) -> Array:
        return jnp.zeros(())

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
        steps, positions = jnp.arange(targets.shape[1]), _positions(target_segments)
        x = self._inputs(jnp.where(positions > 0, jnp.roll(targets, 1, axis=1), START), positions, mode.fork(1))
        visible = same_segment(target_segments, target_segments) & (steps[:, None] >= steps)
        bias = self.position_bias(steps, steps, causal=True) + attention_bias(visible)
        source_bias = attention_bias(same_segment(target_segments, input_segments))
        return self._logits(run_layers(self.decoder, x, mode.fork(2), bias, encoded, source_bias), mode.fork(3))

    def encode(
        self, inputs: Int[Array, "batch source"], segments: Int[Array, "batch source"], mode: Mode
    ) -> Float[Array, "batch source width"]:
        steps = jnp.arange(inputs.shape[1])
        bias = self.position_bias(steps, steps, causal=False) + attention_bias(same_segment(segments, segments))
        x = run_layers(self.encoder, self._inputs(inputs, _positions(segments), mode.fork(0)), mode.fork(1), bias)
        return mode.fork(2).drop(self.encoder_norm(x), 0)

    def start(
        self, encoded: Float[Array, "batch source width"], real: Bool[Array, "batch source"], entries: int
    ) -> Cache:
        """Takes one encoded input a row, and makes room for `entries` decoded tokens."""
        source = [layer.cross.remember(encoded) for layer in self.decoder]
        batch, heads, _, head_width = source[0].keys.shape
        empty = jnp.zeros((batch, heads, entries, head_width))
        return Cache([Memory(empty, empty)] * len(source), source, attention_bias(real[:, None, :]))

    def extend(
        self, cache: Cache, tokens: Int[Array, "batch beams"], step: Array, visible: Bool[Array, "batch beams entries"]
    ) -> tuple[Float[Array, "batch beams vocabulary"], Cache]:
        """Feeds each beam its next token. `visible` marks the cache entries on the beam's own path."""
        beams = tokens.shape[1]
        bias = self.position_bias(step[None], jnp.arange(visible.shape[2]) // beams, causal=True)
        bias += attention_bias(visible)
        x, own = self._inputs(tokens, step[None, None], Mode()), []
        for layer, past, source in zip(self.decoder, cache.own, cache.source, strict=True):
            pairs = zip(past, layer.remember(x), strict=True)
            own.append(Memory(*(jax.lax.dynamic_update_slice_in_dim(old, new, step * beams, 2) for old, new in pairs)))
            x = layer.attend(x, own[-1], bias, source, cache.source_bias, Mode())
        return self._logits(x, Mode()), cache._replace(own=own)

    def _inputs(self, tokens: Array, positions: Array, mode: Mode) -> Array:
        return mode.drop(self.embed(tokens, positions).astype(mode.dtype), 0)

    def _logits(self, x: Array, mode: Mode) -> Array:
        x = mode.drop(self.decoder_norm(x), 0)
        return self.project(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1).astype(jnp.float32)

    def _tied(self, x: Array) -> Array:
        return product(x, self.embedding[...].astype(x.dtype).T)


def _positions(segments: Int[Array, "batch length"]) -> Int[Array, "batch length"]:
    """Of each token within its segment."""
    steps = jnp.arange(segments.shape[1])
    return steps - jax.lax.cummax(jnp.where(segments != jnp.roll(segments, 1, axis=1), steps, 0), axis=1)
