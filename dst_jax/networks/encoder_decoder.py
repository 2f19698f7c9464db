"""The parts shared by T5 and Pegasus: pre-norm encoder and decoder stacks, and decoding with a KV cache."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from dst_jax.networks.configs import START, EncoderDecoderConfig, NetworkConfig
from dst_jax.networks.layers import (
    Attention,
    FeedForward,
    Memory,
    Mode,
    Norm,
    attention_bias,
    parameter,
    run_layers,
    same_segment,
)
from dst_jax.networks.products import product


class EncoderLayer(nnx.Module):
    """With `standard`, uses biases, LayerNorm and scaled attention. T5 uses none of these."""

    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs, *, standard: bool) -> None:
        self.attention_norm = Norm(config, centred=standard)
        self.attention = Attention(config, rngs, bias=standard, scaled=standard)
        self.mlp_norm = Norm(config, centred=standard)
        self.mlp = FeedForward(config, rngs, bias=standard)

    def __call__(self, x: Array, bias: Array, *, mode: Mode) -> Array:
        normed = self.attention_norm(x)
        x += self.attention(normed, self.attention.remember(normed), bias, mode.fork(0))
        return x + self.mlp(self.mlp_norm(x), mode.fork(1))


class DecoderLayer(nnx.Module):
    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs, *, standard: bool) -> None:
        self.attention_norm = Norm(config, centred=standard)
        self.attention = Attention(config, rngs, bias=standard, scaled=standard)
        self.cross_norm = Norm(config, centred=standard)
        self.cross = Attention(config, rngs, bias=standard, scaled=standard)
        self.mlp_norm = Norm(config, centred=standard)
        self.mlp = FeedForward(config, rngs, bias=standard)

    def __call__(self, x: Array, bias: Array, encoded: Array, source_bias: Array, *, mode: Mode) -> Array:
        return self.attend(x, self.remember(x), bias, self.cross.remember(encoded), source_bias, mode)

    def remember(self, x: Array) -> Memory:
        return self.attention.remember(self.attention_norm(x))

    def attend(self, x: Array, own: Memory, bias: Array, source: Memory, source_bias: Array, mode: Mode) -> Array:
        x += self.attention(self.attention_norm(x), own, bias, mode.fork(0))
        x += self.cross(self.cross_norm(x), source, source_bias, mode.fork(1))
        return x + self.mlp(self.mlp_norm(x), mode.fork(2))


Cache = list[Memory]  # each layer's keys and values of the tokens decoded so far, in any order


class Encoded(NamedTuple):
    """Cross-attention keys and values for each decoder layer. All beams of an input share one row."""

    memories: list[Memory]
    real: Bool[Array, "batch source"]

    def padded(self, length: int) -> "Encoded":
        more = (0, length - self.real.shape[1])
        memories = jax.tree.map(lambda array: jnp.pad(array, ((0, 0), (0, 0), more, (0, 0))), self.memories)
        return Encoded(memories, jnp.pad(self.real, ((0, 0), more)))

    def empty_cache(self, entries: int) -> Cache:
        return jax.tree.map(lambda array: jnp.zeros((*array.shape[:2], entries, array.shape[3])), self.memories)


class DecoderInputs(NamedTuple):
    """Tokens for one decoder call. They may belong to different hypotheses or be consecutive in one."""

    tokens: Int[Any, "batch width"]
    entries: Int[Any, "batch width"]  # the cache index of each token
    positions: Int[Any, "batch entries"]  # each cache entry's position in its hypothesis
    visible: Bool[Any, "batch width entries"]  # each token's prefix in the cache, and itself


class EncoderDecoder(nnx.Module):
    """Supports packed rows: a token attends only within its segment. Subclasses define the position encoding."""

    def __init__(self, config: EncoderDecoderConfig, rngs: nnx.Rngs, *, standard: bool, deviation: float) -> None:
        self.embedding = parameter(rngs, deviation, vocab=config.vocabulary, embed=config.width)
        self.encoder = nnx.List(EncoderLayer(config, rngs, standard=standard) for _ in range(config.layers))
        self.encoder_norm = Norm(config, centred=standard)
        self.decoder = nnx.List(DecoderLayer(config, rngs, standard=standard) for _ in range(config.decoder_layers))
        self.decoder_norm = Norm(config, centred=standard)

    def embed(self, tokens: Int[Array, "batch length"], positions: Int[Array, "#batch #length"]) -> Array:
        raise NotImplementedError

    def project(self, x: Float[Array, "tokens width"]) -> Float[Array, "tokens vocabulary"]:
        raise NotImplementedError

    def position_bias(self, queries: Int[Array, " query"], keys: Int[Array, " key"], *, causal: bool) -> Array:
        return jnp.zeros((1, 1, 1, 1))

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

    def read(self, inputs: Int[Array, "batch source"], real: Bool[Array, "batch source"]) -> Encoded:
        encoded = self.encode(inputs, real.astype(jnp.int32), Mode())
        return Encoded([layer.cross.remember(encoded) for layer in self.decoder], real)

    def extend(
        self, source: Encoded, cache: Cache, feed: DecoderInputs
    ) -> tuple[Float[Array, "batch width vocabulary"], Cache]:
        """Next-token logits for each token in `feed`, and the updated cache."""
        rows = jnp.arange(len(feed.tokens))[:, None]
        positions = feed.positions[rows, feed.entries]
        bias = jax.vmap(partial(self.position_bias, causal=True))(positions, feed.positions)[:, 0]
        bias, source_bias = bias + attention_bias(feed.visible), attention_bias(source.real[:, None])
        x, extended = self._inputs(feed.tokens, positions, Mode()), []
        for layer, past, memory in zip(self.decoder, cache, source.memories, strict=True):
            own = jax.tree.map(
                lambda old, new: old.at[rows, :, feed.entries].set(new.swapaxes(1, 2)), past, layer.remember(x)
            )
            x = layer.attend(x, own, bias, memory, source_bias, Mode())
            extended.append(own)
        return self._logits(x, Mode()), extended

    def _inputs(self, tokens: Array, positions: Array, mode: Mode) -> Array:
        return mode.drop(self.embed(tokens, positions).astype(mode.dtype), 0)

    def _logits(self, x: Array, mode: Mode) -> Array:
        x = mode.drop(self.decoder_norm(x), 0)
        return self.project(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1).astype(jnp.float32)

    def _tied(self, x: Array) -> Array:
        return product(x, self.embedding[...].T)


def _positions(segments: Int[Array, "batch length"]) -> Int[Array, "batch length"]:
    """Each token's position within its segment."""
    steps = jnp.arange(segments.shape[1])
    return steps - jax.lax.cummax(jnp.where(segments != jnp.roll(segments, 1, axis=1), steps, 0), axis=1)
