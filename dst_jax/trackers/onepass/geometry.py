"""A packed batch of sheets, as the network's parts read it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from dst_jax.networks.inference import Features
from dst_jax.networks.layers import same_segment
from dst_jax.trackers.onepass.codes import Fact


class Geometry(NamedTuple):
    features: Features
    facts: Bool[Array, "batch length facts"]
    together: Bool[Array, "batch length length"]  # in one example

    @classmethod
    def of(cls, features: Features) -> "Geometry":
        facts = (features["facts"][..., None] >> jnp.arange(len(Fact)) & 1) > 0
        return cls(features, facts, same_segment(features["segments"], features["segments"]))


def unit(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-8)
