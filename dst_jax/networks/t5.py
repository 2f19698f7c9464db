"""T5 (Raffel et al., 2020), in its 1.0 form and the gated form of 1.1 and Flan."""

import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from dst_jax.networks.configs import T5Config
from dst_jax.networks.encoder_decoder import EncoderDecoder, EncoderLayer
from dst_jax.networks.layers import Dense, Mode, Norm, parameter, run_layers, same_segment
from dst_jax.networks.products import rows_of


class RelativeBias(nnx.Module):
    """A learned attention bias for each bucket of distance: exact when near, logarithmic when far."""

    def __init__(self, config: T5Config, rngs: nnx.Rngs, *, causal: bool) -> None:
        self.causal, self.reach = causal, config.max_distance
        self.table = parameter(rngs, config.width**-0.5, buckets=config.distance_buckets, heads=config.heads)

    def __call__(self, queries: Int[Array, " query"], keys: Int[Array, " key"]) -> Float[Array, "1 heads query key"]:
        return self.at((keys[None, :] - queries[:, None])[None])

    def at(self, offsets: Int[Array, "batch query key"]) -> Float[Array, "batch heads query key"]:
        by_offset = self.table[...][self._buckets()].T
        return by_offset[:, jnp.clip(offsets, -self.reach, self.reach) + self.reach].swapaxes(0, 1)

    def _buckets(self) -> np.ndarray:
        offsets = np.arange(-self.reach, self.reach + 1)
        count = self.table.shape[0] // (1 if self.causal else 2)
        distance = np.maximum(-offsets, 0) if self.causal else np.abs(offsets)
        exact = count // 2
        fraction = np.log(np.maximum(distance, 1) / exact, dtype=np.float32) / math.log(self.reach / exact)
        far = np.minimum(exact + (fraction * (count - exact)).astype(int), count - 1)
        return np.where(distance < exact, distance, far) + (0 if self.causal else count * (offsets > 0))


class T5(EncoderDecoder):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs, standard=False, deviation=1.0)
        self.encoder_bias = RelativeBias(config, rngs, causal=False)
        self.decoder_bias = RelativeBias(config, rngs, causal=True)
        self.output = (
            None if config.tied_output else Dense(rngs, bias=False, embed=config.width, vocab=config.vocabulary)
        )

    def embed(self, tokens: Array, positions: Array) -> Array:
        return rows_of(self.embedding[...], tokens)

    def project(self, x: Array) -> Array:
        return self._tied(x * x.shape[-1] ** -0.5) if self.output is None else self.output(x)

    def position_bias(self, queries: Array, keys: Array, *, causal: bool) -> Array:
        return (self.decoder_bias if causal else self.encoder_bias)(queries, keys)


class T5Encoder(nnx.Module):
    """T5's encoder, with the same weight names. Tokens in different sentences get the maximum relative distance."""

    EMBEDDING_SCALE, OUTPUT_SCALE = 256, 4  # bring embeddings down, and outputs up, to BERT's magnitudes

    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.embedding = parameter(rngs, 1.0, vocab=config.vocabulary, embed=config.width)
        self.encoder = nnx.List(EncoderLayer(config, rngs, standard=False) for _ in range(config.layers))
        self.encoder_norm = Norm(config, centred=False)
        self.encoder_bias = RelativeBias(config, rngs, causal=False)

    def embed(self, tokens: Array) -> Array:
        return self.embedding[...][tokens] / self.EMBEDDING_SCALE

    def __call__(
        self, words: Array, positions: Array, types: Array, bias: Array, mode: Mode, sentences: Array | None = None
    ) -> Array:
        offsets, far = positions[:, None] - positions[:, :, None], self.encoder_bias.reach
        if sentences is not None:  # tokens of type 1 come after those of type 0
            apart = jnp.where(types[:, None] < types[:, :, None], -far, far)
            offsets = jnp.where(same_segment(sentences, sentences), offsets, apart)
        x = mode.fork(0).drop((words * self.EMBEDDING_SCALE).astype(mode.dtype), 0)
        x = run_layers(self.encoder, x, mode.fork(1), bias + self.encoder_bias.at(offsets))
        return self.encoder_norm(x.astype(jnp.float32)) * self.OUTPUT_SCALE
