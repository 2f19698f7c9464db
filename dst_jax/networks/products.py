"""Matrix products in the layouts that XLA's CPU kernels are fast at. On other devices they are plain products."""

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

FEW_ROWS = 32

_fixed = jax.lax.optimization_barrier  # keeps XLA from folding an operation into its neighbours


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def product(left: Float[Array, "... rows inner"], right: Float[Array, "... inner columns"]) -> Array:
    """In bfloat16 if either side is, with a float32 result on a CPU.

    With few rows it is fastest if `right` is the transpose of a stored array.
    """
    if jnp.bfloat16 in (left.dtype, right.dtype):
        left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    exporting = any(map(jax.export.is_symbolic_dim, left.shape))
    return _cpu_product(left, right) if on_cpu() and not exporting else left @ right


def rows_of(table: Float[Array, "rows width"], indices: Array) -> Float[Array, "... width"]:
    """A bfloat16 table is indexed as integers, or XLA would first convert all of it to float32."""
    rows = table.view(jnp.uint16)[indices].view(table.dtype) if table.dtype == jnp.bfloat16 else table[indices]
    return rows.astype(jnp.float32)


@jax.custom_vjp
def _cpu_product(left: Array, right: Array) -> Array:
    """The kernel copies its right side on every call, which for a few rows costs more than the product."""
    if left.ndim == 2 and len(left) <= FEW_ROWS:
        return _fixed(_dot(right.T, _fixed(left.T)).T)
    return _dot(left, right)


@jax.jit
def _dot(left: Array, right: Array) -> Array:
    """bfloat16 is twice as fast as float32, but only with a float32 result and neither side transposed."""
    right = _row_major(right) if right.dtype == jnp.bfloat16 else right
    return _fixed(jnp.matmul(_row_major(left), right, preferred_element_type=jnp.float32))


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
