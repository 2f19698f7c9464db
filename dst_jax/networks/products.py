"""Matrix products in the layouts that XLA's CPU kernels are fast at. On other devices they are plain products."""

import jax
from jaxtyping import Array, Float

_fixed = jax.lax.optimization_barrier  # keeps XLA from folding a transposition into its neighbours


def product(left: Float[Array, "... rows inner"], right: Float[Array, "... inner columns"]) -> Array:
    return _cpu_product(left, right) if jax.default_backend() == "cpu" else left @ right


@jax.custom_vjp
def _cpu_product(left: Array, right: Array) -> Array:
    return left @ right


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """A product whose left side is transposed runs at half speed, so the smaller side is first copied transposed."""
    left, right = operands
    if left.shape[-1] <= gradient.shape[-1]:
        return gradient @ right.mT, _fixed(_fixed(_fixed(left).mT) @ gradient)
    return gradient @ right.mT, _fixed(_fixed(_fixed(gradient).mT) @ left).mT


_cpu_product.defvjp(lambda left, right: (left @ right, (left, right)), _backward)
