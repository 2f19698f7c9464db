"""Pegasus (Zhang et al., 2020): a standard pre-normalised Transformer with sinusoidal positions."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from dst_jax.networks.configs import PegasusConfig
from dst_jax.networks.encoder_decoder import EncoderDecoder
from dst_jax.networks.layers import parameter
from dst_jax.networks.products import rows_of


class Pegasus(EncoderDecoder):
    def __init__(self, config: PegasusConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs, standard=True, deviation=config.width**-0.5)
        self.scale = config.width**0.5 if config.scaled_embedding else 1.0
        self.output_bias = parameter(rngs, 0.0, rows=1, vocab=config.vocabulary)

    def embed(self, tokens: Array, positions: Array) -> Array:
        width = self.embedding.shape[1]
        angles = positions[..., None] * 1e4 ** -(np.arange(0, width, 2) / width)
        waves = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)[..., :width]
        return self.scale * rows_of(self.embedding[...], tokens) + waves

    def project(self, x: Array) -> Array:
        return self._tied(x) + self.output_bias[...].astype(x.dtype)
