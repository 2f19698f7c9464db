"""A run's figures, as JSON Lines and for TensorBoard."""

import json
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from dst_jax import hosts
from dst_jax.files import copy_into, is_remote, parse_json, scratch_folder, write_bytes

LOG, BOARD = "metrics.jsonl", "tensorboard"


def read_records(run: Path) -> list[dict[str, Any]]:
    """A last line that a kill cut short is left out."""
    lines = (run / LOG).read_bytes().splitlines(keepends=True) if (run / LOG).exists() else []
    return [parse_json(line, dict[str, Any], str(run / LOG)) for line in lines if line.endswith(b"\n") and line.strip()]


class MetricsLog:
    """Opens at a checkpoint's step and forgets later records, which the resumed run will write again.

    Only the first host writes into the run. A bucket's files cannot be appended to, so it gets copies.
    """

    def __init__(self, folder: Path, step: int) -> None:
        self._run = folder
        self._folder = folder if hosts.is_first() and not is_remote(folder) else scratch_folder()
        kept = [record for record in read_records(folder) if record["step"] <= step]
        write_bytes(self._folder / LOG, "".join(json.dumps(record) + "\n" for record in kept).encode())
        if hosts.is_first() and (folder / BOARD).exists():
            for events in (folder / BOARD).iterdir():
                events.unlink()
        self._board = SummaryWriter(str(self._folder / BOARD))
        for record in kept:
            self._plot(record.pop("step"), record)

    def write(self, step: int, figures: dict[str, float]) -> None:
        with (self._folder / LOG).open("a") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")
        self._plot(step, figures)

    def publish(self) -> None:
        self._board.flush()
        if hosts.is_first() and is_remote(self._run):
            copy_into(self._run, self._folder)

    def close(self) -> None:
        self._board.close()

    def _plot(self, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._board.add_scalar(name, value, step)
