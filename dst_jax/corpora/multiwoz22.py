"""MultiWOZ 2.2 (Zang et al., 2020): SGD's layout with one schema, tracked and scored as whole states."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dst_jax.corpora import sgd
from dst_jax.corpora.corpus import Readers, Split
from dst_jax.corpora.schemas import read_schema
from dst_jax.dialogue import Dialogue


def recognises(folder: Path) -> bool:
    return bool(sgd.readers(folder)) and (folder / "schema.json").is_file()


def readers(folder: Path) -> Readers:
    return {name: partial(_read, folder, name) for name in sgd.readers(folder)}


def _read(folder: Path, name: str) -> Split:
    dialogues = sgd.read_dialogues(sorted((folder / name).glob(sgd.FILES)))
    return Split(read_schema(folder / "schema.json"), list(map(_without_hints, dialogues)))


def _without_hints(dialogue: Dialogue) -> Dialogue:
    """Which domains a dialogue concerns is part of MultiWOZ's answer, and its frames hold no acts."""
    return replace(dialogue, services=None, turns=tuple(replace(t, services=None, acts=None) for t in dialogue.turns))
