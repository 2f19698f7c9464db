"""Dialogue state tracking on JAX."""

from pathlib import Path
from typing import TYPE_CHECKING

from dst_jax.core.errors import UserError

if TYPE_CHECKING:
    from dst_jax.runtime.model import Model

__all__ = ["UserError", "load"]


def load(path: str | Path, *, bfloat16: bool = False) -> "Model":
    """Loads a run, the `model` folder inside one, an export, or a ready-made model by its name.

    With `bfloat16`, its large products are rounded, which is faster on hardware that has that type.
    """
    from dst_jax.runtime import storage  # importing the package alone does not load JAX

    return storage.load(path, bfloat16=bfloat16)
