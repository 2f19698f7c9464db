"""Reading JSON with errors that name the place, and writing files so that none is ever half-made."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from dst_jax.errors import UserError

T = TypeVar("T")
PARTIAL = ".partial"


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("DST_JAX_CACHE") or platformdirs.user_cache_dir("dst-jax"), name)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or 'no such file'}.") from None


def read_names(path: Path) -> list[str]:
    """One name a line."""
    return read_bytes(path).decode(errors="replace").split()


def read_json(path: Path, kind: type[T]) -> T:
    return parse_json(read_bytes(path), kind, str(path))


def read_versioned(path: Path, kind: type[T], newest: int) -> T:
    """A JSON object with a `format_version`, refused if a later release wrote it."""
    version = read_json(path, dict[str, Any]).get("format_version")
    if isinstance(version, int) and version > newest:
        raise UserError(f"{path} has format version {version}; this dst-jax reads up to {newest}. Upgrade dst-jax.")
    return read_json(path, kind)


def parse_json(data: bytes | msgspec.Raw, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise UserError(f"{place}: {error}. Correct that entry.") from None
    except (UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{place}: {error}. Save it as plain JSON in UTF-8.") from None
    except msgspec.DecodeError as error:
        text = bytes(data)
        offset = re.search(r"\(byte (\d+)\)", str(error))
        if b"\n" in text.strip():
            place += ", line " + str(text.count(b"\n", 0, int(offset[1]) if offset else len(text.rstrip())) + 1)
        raise UserError(f"{place}: {error}. It must be complete JSON in UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` once it is wholly on disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")
