"""BERT (Devlin et al., 2019), with the caller's choice of positions and of who attends to whom."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from dst_jax.networks.layers import Attention, FeedForward, Mode, Norm, Shape, parameter, run_layers


class BertShape(Shape, frozen=True, kw_only=True, tag="bert"):
    positions: int = 512
    token_types: int = 2


class Layer(nnx.Module):
    def __init__(self, shape: BertShape, rngs: nnx.Rngs) -> None:
        self.attention = Attention(shape, rngs, bias=True, scaled=True)
        self.attention_norm = Norm(shape, centred=True)
        self.mlp = FeedForward(shape, rngs, bias=True)
        self.mlp_norm = Norm(shape, centred=True)

    def __call__(self, x: Array, bias: Array, *, mode: Mode) -> Array:
        x = self.attention_norm(x + self.attention(x, self.attention.remember(x), bias, mode.fork(0)))
        return self.mlp_norm(x + self.mlp(x, mode.fork(1)))


class Bert(nnx.Module):
    def __init__(self, shape: BertShape, rngs: nnx.Rngs) -> None:
        self.embedding = parameter(rngs, 0.02, vocab=shape.vocabulary, embed=shape.width)
        self.position_embedding = parameter(rngs, 0.02, positions=shape.positions, embed=shape.width)
        self.type_embedding = parameter(rngs, 0.02, types=shape.token_types, embed=shape.width)
        self.embedding_norm = Norm(shape, centred=True)
        self.layers = nnx.List(Layer(shape, rngs) for _ in range(shape.layers))

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... width"]:
        return self.embedding[...][tokens]

    def __call__(
        self,
        words: Float[Array, "batch length width"],
        positions: Int[Array, "batch length"],
        types: Int[Array, "batch length"],
        bias: Float[Array, "batch #heads length length"],
        mode: Mode,
    ) -> Float[Array, "batch length width"]:
        """`words` come from `embed`, with whatever a task adds to them."""
        x = words + self.position_embedding[...][positions] + self.type_embedding[...][types]
        x = mode.fork(0).drop(self.embedding_norm(x).astype(mode.dtype), 0)
        return run_layers(self.layers, x, mode.fork(1), bias).astype(jnp.float32)
