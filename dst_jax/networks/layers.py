"""Transformer layers. Each parameter has named axes, which determine its sharding.

A jitted function here is traced once for all layers, and an export finds it by name and gives it one fused kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from dst_jax.core.errors import UserError
from dst_jax.networks.configs import NetworkConfig
from dst_jax.networks.products import product

MASKED = -1e9

Angles = Float[Array, "batch 1 length pairs"]


@jax.jit
def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 2**-0.5))


@jax.jit
def gelu_new(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=True)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"relu": jax.nn.relu, "gelu": gelu, "gelu_new": gelu_new}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mode:
    """How a network is run. The default is for inference."""

    dtype: str = field(default="float32", metadata={"static": True})
    dropout: float = field(default=0.0, metadata={"static": True})
    remat: bool = field(default=False, metadata={"static": True})
    key: Array | None = None

    def __post_init__(self) -> None:
        if self.dtype not in ("float32", "bfloat16"):
            raise UserError(f"DTYPE is {self.dtype!r}; use 'float32' or 'bfloat16'. T5 overflows in float16.")

    def fork(self, index: int) -> "Mode":
        """The same mode with independent randomness."""
        key = None if self.key is None else jax.random.fold_in(self.key, index)
        return Mode(self.dtype, self.dropout, self.remat, key)

    def drop(self, x: Array, site: int) -> Array:
        if self.key is None or not self.dropout:
            return x
        kept = jax.random.bernoulli(jax.random.fold_in(self.key, site), 1 - self.dropout, x.shape)
        return jnp.where(kept, x / (1 - self.dropout), 0)


def parameter(rngs: nnx.Rngs, deviation: float, **axes: int) -> nnx.Param:
    """A normally distributed parameter, given as axis names and their sizes."""
    return nnx.Param(deviation * jax.random.normal(rngs.params(), tuple(axes.values())), axes=tuple(axes))


def attention_bias(visible: Bool[Array, "batch query key"]) -> Float[Array, "batch 1 query key"]:
    return jnp.where(visible, 0.0, MASKED)[:, None]


def same_segment(queries: Int[Array, "batch query"], keys: Int[Array, "batch key"]) -> Bool[Array, "batch query key"]:
    return queries[:, :, None] == keys[:, None, :]


def rotary_angles(positions: Int[Array, "batch length"], head_width: int, theta: float) -> Angles:
    """Rotary position embeddings (Su et al., 2021): the rotation angle for each pair of a head's features."""
    return positions[:, None, :, None] * theta ** (-np.arange(0, head_width, 2, dtype=np.float32) / head_width)


def rotate(x: Float[Array, "batch heads length head_width"], angles: Angles) -> Array:
    """Applies rotary embeddings, pairing feature i with feature i + head_width / 2."""
    (first, second), cos, sin = jnp.split(x, 2, axis=-1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


class LowRank(NamedTuple):
    """The kernel `base + down @ up`, kept factored so that no full-size gradient is computed."""

    base: Float[Array, "inputs outputs"]
    down: Float[Array, "inputs rank"]
    up: Float[Array, "rank outputs"]


class Dense(nnx.Module):
    """`Dense(rngs, embed=512, mlp=2048)` maps the first named axis to the second."""

    def __init__(self, rngs: nnx.Rngs, *, bias: bool = True, gain: float = 1.0, **axes: int) -> None:
        (_, inputs), (output_axis, outputs) = axes.items()
        self.kernel = parameter(rngs, gain * inputs**-0.5, **axes)
        self.bias = nnx.Param(jnp.zeros(outputs), axes=(output_axis,)) if bias else None

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        rows, kernel = x.reshape(-1, x.shape[-1]), self.kernel.get_value()
        if isinstance(kernel, LowRank):
            y = product(rows, kernel.base) + product(product(rows, kernel.down).astype(x.dtype), kernel.up)
        else:
            y = product(rows, kernel)
        if self.bias is not None:
            y += self.bias[...]  # in float32, in which its gradient is summed sooner and more exactly
        return y.astype(x.dtype).reshape(*x.shape[:-1], -1)


class Norm(nnx.Module):
    """LayerNorm if `centred`, otherwise RMSNorm, which has no bias."""

    def __init__(self, config: NetworkConfig, *, centred: bool, bias: bool = True) -> None:
        self.epsilon, self.centred = config.epsilon, centred
        self.scale = nnx.Param(jnp.ones(config.width), axes=("embed",))
        self.bias = nnx.Param(jnp.zeros(config.width), axes=("embed",)) if centred and bias else None

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        y = (layer_norm if self.centred else rms_norm)(x.astype(jnp.float32), self.scale[...], self.epsilon)
        return (y if self.bias is None else y + self.bias[...]).astype(x.dtype)


@jax.jit
def rms_norm(x: Array, scale: Array, epsilon: float) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + epsilon) * scale


@jax.jit
def layer_norm(x: Array, scale: Array, epsilon: float) -> Array:
    return rms_norm(x - x.mean(-1, keepdims=True), scale, epsilon)


class Memory(NamedTuple):
    """Attention keys and values."""

    keys: Float[Array, "batch heads length head_width"]
    values: Float[Array, "batch heads length head_width"]


@jax.jit
def attend(queries: Float[Array, "batch heads query head_width"], memory: Memory, bias: Array, mode: Mode) -> Array:
    logits = product(queries, memory.keys.mT).astype(jnp.float32) + bias
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    # Normalise the softmax after multiplying by the values, where the array is smaller.
    mixed = product(mode.drop(weights.astype(queries.dtype), 0), memory.values)
    return (mixed / weights.sum(-1, keepdims=True)).astype(queries.dtype)


class Attention(nnx.Module):
    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs, *, bias: bool, scaled: bool) -> None:
        self.heads = config.heads
        scale, joined = config.head_width**-0.5, config.heads * config.head_width
        self.scale = scale if scaled else 1.0
        self.query = Dense(rngs, bias=bias, gain=scale / self.scale, embed=config.width, joined_kv=joined)
        self.key = Dense(rngs, bias=bias, embed=config.width, joined_kv=joined)
        self.value = Dense(rngs, bias=bias, embed=config.width, joined_kv=joined)
        self.output = Dense(rngs, bias=bias, joined_kv=joined, embed=config.width)

    def remember(self, x: Float[Array, "batch length width"], angles: Angles | None = None) -> Memory:
        return Memory(self._split(self.key(x), angles), self._split(self.value(x)))

    def __call__(
        self,
        x: Float[Array, "batch query width"],
        memory: Memory,
        bias: Float[Array, "#batch #heads #query key"],
        mode: Mode,
        angles: Angles | None = None,
    ) -> Float[Array, "batch query width"]:
        mixed = attend(self._split(self.query(x) * self.scale, angles), memory, bias, mode)
        return mode.drop(self.output(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1)), 1)

    def _split(
        self, x: Float[Array, "batch length joined"], angles: Angles | None = None
    ) -> Float[Array, "batch heads length head_width"]:
        heads = x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
        return heads if angles is None else rotate(heads, angles)


class FeedForward(nnx.Module):
    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs, *, bias: bool) -> None:
        self.activation = config.activation
        self.up = Dense(rngs, bias=bias, embed=config.width, mlp=config.hidden_width)
        self.linear = Dense(rngs, bias=bias, embed=config.width, mlp=config.hidden_width) if config.gated else None
        self.down = Dense(rngs, bias=bias, mlp=config.hidden_width, embed=config.width)

    def __call__(self, x: Float[Array, "... width"], mode: Mode) -> Float[Array, "... width"]:
        hidden = ACTIVATIONS[self.activation](self.up(x))
        if self.linear is not None:
            hidden *= self.linear(x)
        return mode.drop(self.down(hidden), 0)


def run_layers(layers: nnx.List, x: Array, mode: Mode, *inputs: Array) -> Array:
    """Applies each layer in turn, recomputing it in the backward pass if `mode.remat`."""
    for index, layer in enumerate(layers):
        x = _run_layer(layer, x, mode.fork(index), *inputs)
    return x


@jax.jit
def _run_layer(layer: Callable[..., Array], x: Array, mode: Mode, *inputs: Array) -> Array:
    def apply(*arrays: Array) -> Array:
        return layer(*arrays, mode=mode)

    return (jax.checkpoint(apply) if mode.remat else apply)(x, *inputs)
