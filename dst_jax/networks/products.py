"""Matrix products in the layouts that XLA's CPU kernels are fast at. On other devices they are plain products."""

import jax
from jaxtyping import Array, Float

FEW_ROWS = 32

_fixed = jax.lax.optimization_barrier  # keeps XLA from folding a transposition into its neighbours


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def product(left: Float[Array, "... rows inner"], right: Float[Array, "... inner columns"]) -> Array:
    """With few rows it is fastest if `right` is the transpose of a stored array."""
    return _cpu_product(left, right) if on_cpu() else left @ right


@jax.custom_vjp
def _cpu_product(left: Array, right: Array) -> Array:
    """The kernel copies its right side on every call, which for a few rows costs more than the product."""
    if left.ndim == 2 and len(left) <= FEW_ROWS:
        return _fixed(_fixed(right.T @ _fixed(left.T)).T)
    return left @ right


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """A product whose left side is transposed runs at half speed, so the smaller side is first copied transposed."""
    left, right = operands
    if left.shape[-1] <= gradient.shape[-1]:
        return gradient @ right.mT, _fixed(_fixed(_fixed(left).mT) @ gradient)
    return gradient @ right.mT, _fixed(_fixed(_fixed(gradient).mT) @ left).mT


_cpu_product.defvjp(lambda left, right: (left @ right, (left, right)), _backward)
