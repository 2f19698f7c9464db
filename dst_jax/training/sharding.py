"""Lays weights and batches out over a mesh with data, FSDP and model axes."""

from dataclasses import dataclass

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dst_jax.errors import UserError

# The mesh axis that splits each named parameter axis. Others are replicated.
RULES = {"embed": "fsdp", "mlp": "model", "joined_kv": "model", "heads": "model", "vocab": "model"}
BATCH_AXES = ("data", "fsdp")


@dataclass(frozen=True)
class Partitioning:
    """Devices that `fsdp` and `model` leave over make up the data axis."""

    fsdp: int = 1
    model: int = 1

    def mesh(self) -> Mesh:
        count = jax.device_count()
        if min(self.fsdp, self.model) < 1 or count % (self.fsdp * self.model):
            raise UserError(
                f"FSDP={self.fsdp} and MODEL_PARALLELISM={self.model} do not fit {count} device(s). "
                "Their product must divide the number of devices."
            )
        devices = mesh_utils.create_device_mesh((count // (self.fsdp * self.model), self.fsdp, self.model))
        return Mesh(devices, (*BATCH_AXES, "model"))


def weight_sharding(mesh: Mesh, axes: tuple[str, ...], shape: tuple[int, ...]) -> NamedSharding:
    """An axis whose size the mesh does not divide is replicated."""
    splits = [RULES.get(axis) for axis in axes]
    even = (
        split if split and size % mesh.shape[split] == 0 else None for split, size in zip(splits, shape, strict=True)
    )
    return NamedSharding(mesh, PartitionSpec(*even))


def shard_rows(mesh: Mesh, array: np.ndarray) -> jax.Array:
    """Adds rows of padding if the devices do not divide the batch, so that any batch size runs on any mesh."""
    missing = -len(array) % (mesh.size // mesh.shape["model"])
    padded = np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1))
    return jax.device_put(padded, NamedSharding(mesh, PartitionSpec(BATCH_AXES)))
