"""Cosine-similarity attention bias, with no per-service parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from dst_jax.networks.configs import EncoderConfig, T5Config
from dst_jax.networks.encoders import Encoder
from dst_jax.networks.layers import Dense, parameter, same_segment
from dst_jax.trackers.onepass.codes import POOLED_KINDS, Flag, Kind
from dst_jax.trackers.onepass.masks import Masks, unit

BAGS = ("name", "description")
REACH = 3  # tokens to each side of a word that its similarity reaches
UNLIKE = 0.12  # the cosine of two unrelated word vectors
GAIN = 10.0  # makes these few weights learn faster
APART = 4.0  # the first attention bias against the schema's other sentences


class Biases(NamedTuple):
    inputs: Float[Array, "#batch #length #width"]  # whether the user's text has words like the element's
    attention: Float[Array, "batch heads length length"]
    starts: Float[Array, "#batch #length #length"]  # for spans near words like the slot's: "directed by ..."
    values: Float[Array, "#batch #length #length"]  # for listed values that are mentioned near them: "2 bags"


class PooledBias(nnx.Module):
    """Compares each element's bags of words with the dialogue's words. At zero, its weights have no effect."""

    def __init__(self, config: EncoderConfig, rngs: nnx.Rngs) -> None:
        self.telling = Dense(rngs, gain=0.0, embed=config.width, classes=1)  # how much a word's match counts
        self.inputs = parameter(rngs, 0.02, flags=POOLED_KINDS * len(BAGS), embed=config.width)
        self.attention = parameter(rngs, 0.15, bags=len(BAGS), classes=config.heads)
        self.nearby = nnx.Param(jnp.full((2, len(BAGS), 2 * REACH + 1), 0.2), axes=("classes", "bags", "reach"))

    def __call__(self, backbone: Encoder, masks: Masks) -> Biases:
        features, flags, same_example = masks
        words = backbone.embed(features["name"][..., 0])
        spoken = same_example & (features["kinds"] != Kind.CONTEXT)[..., None] & (features["utterances"] > 0)[:, None]

        def similarity(bag: str) -> Array:
            cosines = jnp.einsum("binw,bjw->binj", unit(backbone.embed(features[bag])), unit(words))
            return jnp.where(spoken, jnp.where(features[bag][..., None] > 0, cosines, 0).max(2), 0)

        cosines = jax.lax.stop_gradient(jnp.stack([similarity(bag) for bag in BAGS]))
        matches = jax.nn.relu(cosines - UNLIKE) * jax.nn.sigmoid(GAIN * self.telling(words))[:, None, :, 0]
        by_user = jnp.moveaxis((matches * flags[:, None, :, Flag.USER_TEXT]).max(-1), 0, -1)
        by_kind = jax.nn.one_hot(features["kinds"], POOLED_KINDS)[..., None] * by_user[..., None, :]

        steps = jnp.arange(words.shape[1])
        distances = jax.nn.one_hot(steps[:, None] - steps + REACH, 2 * REACH + 1)
        spread = jnp.einsum("jkd,ocd->ocjk", distances, GAIN * self.nearby[...])
        starts, beside = jnp.einsum("cbij,ocjk->obik", matches, spread)
        mentions = spoken & same_segment(features["stems"], features["stems"]) & (features["stems"] > 0)[:, None]
        return Biases(
            by_kind.reshape(*by_kind.shape[:2], -1) @ self.inputs[...],
            jnp.einsum("cbij,ch->bhij", matches, GAIN * self.attention[...]),
            starts,
            jnp.einsum("bik,bvk->biv", beside, mentions.astype(beside.dtype)),
        )


class SentenceBias(nnx.Module):
    """A bias for each head on words of the schema and the dialogue that are alike, and on each pair of parts."""

    def __init__(self, config: EncoderConfig, rngs: nnx.Rngs) -> None:
        # Positions restart in each sentence. T5 puts other sentences far away; the rest need a bias to tell them apart.
        apart = 0.0 if isinstance(config, T5Config) else APART / GAIN
        start = jnp.array([0, 0, 0, 0, apart, -apart])
        self.attention = nnx.Param(start[:, None].repeat(config.heads, 1), axes=("relations", "classes"))

    def __call__(self, words: Float[Array, "batch length width"], masks: Masks) -> Biases:
        schema, sentences = masks.features["kinds"] != Kind.CONTEXT, masks.features["sentences"]
        to_text, to_schema = schema[:, :, None] & ~schema[:, None], ~schema[:, :, None] & schema[:, None]
        directions = unit(jax.lax.stop_gradient(words))
        matches = jax.nn.relu(directions @ directions.mT - UNLIKE)
        in_schema, together = schema[:, :, None] & schema[:, None], same_segment(sentences, sentences)
        relations = (matches * to_text, matches * to_schema, to_text, to_schema, in_schema & together, in_schema)
        weights = GAIN * self.attention[...].T
        attention = jnp.einsum("hr,brij->bhij", weights, jnp.stack(relations, axis=1), precision="highest")
        nothing = jnp.zeros((1, 1, 1))
        return Biases(nothing, attention, nothing, nothing)
