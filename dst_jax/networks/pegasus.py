"""Pegasus (Zhang et al., 2020): a standard pre-normalised Transformer with sinusoidal positions."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from dst_jax.networks.encoder_decoder import EncoderDecoder, EncoderDecoderShape
from dst_jax.networks.layers import parameter


class PegasusShape(EncoderDecoderShape, frozen=True, kw_only=True, tag="pegasus"):
    epsilon: float = 1e-5
    scaled_embedding: bool = True


class Pegasus(EncoderDecoder):
    def __init__(self, shape: PegasusShape, rngs: nnx.Rngs) -> None:
        super().__init__(shape, rngs, standard=True, deviation=shape.width**-0.5)
        self.scale = shape.width**0.5 if shape.scaled_embedding else 1.0
        self.output_bias = parameter(rngs, 0.0, rows=1, vocab=shape.vocabulary)

    def embed(self, tokens: Array, positions: Array) -> Array:
        width = self.embedding.shape[1]
        angles = positions[..., None] * 1e4 ** -(np.arange(0, width, 2) / width)
        waves = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)[..., :width]
        return self.scale * self.embedding[...][tokens] + waves

    def project(self, x: Array) -> Array:
        return self._tied(x) + self.output_bias[...].astype(x.dtype)
