"""T5 (Raffel et al., 2020), in its 1.0 form and the gated form of 1.1 and Flan."""

import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from dst_jax.networks.encoder_decoder import EncoderDecoder, EncoderDecoderShape
from dst_jax.networks.layers import Dense, parameter


class T5Shape(EncoderDecoderShape, frozen=True, kw_only=True, tag="t5"):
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


class T5(EncoderDecoder):
    def __init__(self, shape: T5Shape, rngs: nnx.Rngs) -> None:
        super().__init__(shape, rngs, standard=False, deviation=1.0)
        self.encoder_bias = RelativeBias(shape, rngs, causal=False)
        self.decoder_bias = RelativeBias(shape, rngs, causal=True)
        self.output = None if shape.tied_output else Dense(rngs, bias=False, embed=shape.width, vocab=shape.vocabulary)

    def embed(self, tokens: Array, positions: Array) -> Array:
        return self.embedding[...][tokens]

    def project(self, x: Array) -> Array:
        return self._tied(x * x.shape[-1] ** -0.5) if self.output is None else self.output(x)

    def position_bias(self, queries: Array, keys: Array, *, causal: bool) -> Array:
        return (self.decoder_bias if causal else self.encoder_bias)(queries, keys)
