"""Orbax checkpoints: the arrays of a train state, and how far the run had come."""

import shutil
from pathlib import Path
from typing import Any, TypeVar

import jax
import orbax.checkpoint as ocp

from dst_jax.errors import UserError

Tree = TypeVar("Tree")
KEPT = 2


class Checkpoints:
    """Orbax writes beside a checkpoint's final name and then renames, so a folder named by a step is whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._checkpointer = ocp.Checkpointer(ocp.CompositeCheckpointHandler())

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdigit())

    def save(self, step: int, arrays: Any, progress: dict[str, Any]) -> None:
        contents = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_leaves(arrays)), progress=ocp.args.JsonSave(progress)
        )
        try:
            self._checkpointer.save(self._folder / str(step), contents)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise UserError(
                f"Could not write a checkpoint in {self._folder}: {str(error)[:200]}\n"
                "Earlier ones are intact. Free some space and run the same command again."
            ) from None
        for old in self.steps()[:-KEPT]:
            shutil.rmtree((self._folder / str(old)).rename(self._folder / f"{old}.stale"))

    def restore(self, like: Tree) -> tuple[Tree, dict[str, Any]] | None:
        """The newest checkpoint, laid out as `like` is, whatever devices wrote it."""
        for leftover in self._folder.glob("*.*"):
            shutil.rmtree(leftover)
        if not (steps := self.steps()):
            return None
        path = self._folder / str(steps[-1])
        wanted = jax.tree.map(ocp.utils.to_shape_dtype_struct, _leaves(like))
        try:
            found = self._checkpointer.restore(
                path, ocp.args.Composite(arrays=ocp.args.StandardRestore(wanted), progress=ocp.args.JsonRestore())
            )
        except Exception as error:  # Orbax and TensorStore raise many types
            raise UserError(
                f"The checkpoint {path} cannot be read ({str(error)[:200]}).\n"
                "Move it out of the run, and the same command resumes from the one before."
            ) from None
        return jax.tree.unflatten(jax.tree.structure(like), [found["arrays"][name] for name in _leaves(like)]), found[
            "progress"
        ]


def _leaves(tree: Any) -> dict[str, Any]:
    """Stored by path, so that a checkpoint does not depend on Optax's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in jax.tree.leaves_with_path(tree)
    }
