"""Claims a folder for one run: a new one, or the same one resumed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec

from dst_jax.errors import UserError
from dst_jax.files import holds_only, read_versioned, write_json

FORMAT_VERSION = 1
RECORD, LOCK = "run.json", ".lock"


class Record(msgspec.Struct):
    format_version: int
    identity: dict[str, Any]  # all that decides the weights
    versions: dict[str, str]


@contextmanager
def claim(folder: Path, identity: dict[str, Any], versions: dict[str, str]) -> Iterator[None]:
    record = Record(FORMAT_VERSION, msgspec.json.decode(msgspec.json.encode(identity)), versions)
    refuse_other_files(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from None
    with lock:
        if (folder / RECORD).exists():
            _refuse_other_run(folder, read_versioned(folder / RECORD, Record, FORMAT_VERSION), record)
        else:
            write_json(folder / RECORD, record)
        yield


def refuse_other_files(folder: Path) -> None:
    if not (folder / RECORD).exists() and not holds_only(folder, (LOCK, RECORD)):
        raise UserError(f"{folder} holds files that are not a run. Choose a new or empty folder for --out.")


def _refuse_other_run(folder: Path, stored: Record, wanted: Record) -> None:
    if differences := list(_differences(stored.identity, wanted.identity, "")):
        raise UserError(
            f"{folder} holds a different run: {'; '.join(differences[:5])}. "
            "Resume it with its own settings and data, or choose another --out."
        )


def _differences(stored: Any, wanted: Any, name: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in stored | wanted:
            yield from _differences(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"{name} was {stored!r} and is now {wanted!r}"
