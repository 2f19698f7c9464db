"""What a run learns from, and how that becomes batches and a dev score."""

from dst_jax.feeding.base import Material, Source
from dst_jax.feeding.dialogues import Data
from dst_jax.feeding.prose import Prose

__all__ = ["Data", "Material", "Prose", "Source"]
