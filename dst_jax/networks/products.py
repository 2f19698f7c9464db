"""Matrix products in the layouts that XLA's CPU kernels are fast at. On other devices they are plain products."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

FEW_ROWS = 32

_fixed = jax.lax.optimization_barrier  # keeps XLA from folding an operation into its neighbours
_matmul = partial(jnp.matmul, preferred_element_type=jnp.float32)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def product(left: Float[Array, "... rows inner"], right: Float[Array, "... inner columns"]) -> Array:
    """On a CPU the result is in float32. With few rows it is fastest if `right` is the transpose of a stored array."""
    exporting = any(map(jax.export.is_symbolic_dim, left.shape))
    return _cpu_product(left, right) if on_cpu() and not exporting else left @ right


@jax.custom_vjp
def _cpu_product(left: Array, right: Array) -> Array:
    """The kernel copies its right side on every call, which for a few rows costs more than the product."""
    if left.ndim == 2 and len(left) <= FEW_ROWS:
        return _fixed(_fixed(_matmul(right.T, _fixed(left.T))).T)
    return _dot(left, right)


@jax.jit
def _dot(left: Array, right: Array) -> Array:
    """bfloat16 is twice as fast as float32, but only with a float32 result and neither side transposed."""
    return _fixed(_matmul(_row_major(left), _row_major(right) if right.dtype == jnp.bfloat16 else right))


def _row_major(x: Array) -> Array:
    """Copies a transposed array, which costs far less than a product that reads it in place."""
    if jax.device_count() > 1:  # the constraint would gather a sharded array on every device
        return x
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """The right side's gradient needs one operand transposed, so it takes the smaller."""
    left, right = operands
    gradient = gradient.astype(left.dtype)
    of_right = _dot(left.mT, gradient) if left.shape[-1] <= gradient.shape[-1] else _dot(gradient.mT, left).mT
    return _dot(gradient, right.mT).astype(left.dtype), of_right.astype(right.dtype)


_cpu_product.defvjp(lambda left, right: (_dot(left, right), (left, right)), _backward)
