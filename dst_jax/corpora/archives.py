"""Unpacks archives into the cache: safely, once, and never by halves."""

import hashlib
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dst_jax.errors import UserError
from dst_jax.files import PARTIAL, cache_folder

MAX_BYTES = 20 * 2**30  # unpacked; the largest corpus is under 1 GiB


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, which becomes `folder` only if the block completes."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".", suffix=PARTIAL) as scratch:
        (built := Path(scratch, "built")).mkdir()
        yield built
        if not folder.exists():  # another process may have finished first
            built.rename(folder)


def unpacked(archive: Path) -> Path:
    with archive.open("rb") as file:
        folder = cache_folder("unpacked") / hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if not folder.exists():
        with building(folder) as scratch:
            unpack(archive, scratch)
    return folder


def unpack(archive: Path, folder: Path) -> None:
    """Nothing is written outside `folder`: tarfile's data filter refuses it, and zipfile strips such paths."""
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                total = 0
                for member in tar:
                    _check_size(archive, total := total + member.size)
                    tar.extract(member, folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                _check_size(archive, sum(entry.file_size for entry in zipped.infolist()))
                zipped.extractall(folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UserError(
            f"{archive} is not a whole, safe zip or tar archive ({error}). Give the corpus's folder or its archive."
        ) from None


def _check_size(archive: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{archive} unpacks to over {MAX_BYTES >> 30} GiB. Unpack it yourself and give the folder.")
