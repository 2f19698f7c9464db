"""A run's figures, as JSON Lines and for TensorBoard."""

import json
import shutil
from pathlib import Path

from tensorboardX import SummaryWriter

from dst_jax.files import write_bytes


class MetricsLog:
    """Opens at a checkpoint's step and forgets later records, which the resumed run will write again."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / "metrics.jsonl"
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        kept = [line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= step]
        write_bytes(self._path, b"".join(kept))
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._board = SummaryWriter(str(folder / "tensorboard"))
        for record in map(json.loads, kept):
            self._plot(record.pop("step"), record)

    def write(self, step: int, figures: dict[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")
        self._plot(step, figures)

    def close(self) -> None:
        self._board.close()

    def _plot(self, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._board.add_scalar(name, value, step)
