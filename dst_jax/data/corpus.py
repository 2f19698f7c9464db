"""What every reader returns."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from dst_jax.core.dialogue import Dialogue
from dst_jax.core.errors import UserError, suggest
from dst_jax.core.schema import NO_INTENT, Schema, Service

SPLITS = ("train", "dev", "test")

T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    kind: str
    place: str
    detail: str


@dataclass(frozen=True)
class Split:
    schema: Schema
    dialogues: list[Dialogue]
    seen: frozenset[str] | None = None  # services that the train schema names; None means all
    by_frame: bool = False  # SGD's protocol: each turn names its services, and each is scored apart
    absent: Problem | None = None  # dialogues that the split's list names but the corpus lacks
    corpus: str = ""
    name: str = ""
    originals: Mapping[str, Service] = field(default_factory=dict)  # in SGD-X, the service that each one paraphrases

    def spaced(self, most: int | None) -> "Split":
        """With that many of its dialogues, evenly spaced."""
        return replace(self, dialogues=spaced(self.dialogues, most))

    def faults(self) -> Iterator[Problem]:
        """Problems that would make training or a score wrong."""
        if self.absent:
            yield self.absent
        counts = Counter(dialogue.id for dialogue in self.dialogues)
        for dialogue in self.dialogues:
            if counts[dialogue.id] > 1:
                yield Problem("repeated id", dialogue.place, f"{counts[dialogue.id]} dialogues have this id; rename")
            yield from label_faults(dialogue, self.schema)
        if not any(dialogue.user_turns for dialogue in self.dialogues):
            place = f"The {self.name} split of {self.corpus}"
            yield Problem("empty split", place, "it has no user turns; add dialogues or remove its file")


def spaced(items: Sequence[T], most: int | None) -> list[T]:
    """That many items, evenly spaced; all of them if `most` is None."""
    count = min(most or len(items), len(items))
    return [items[index] for index in np.linspace(0, len(items) - 1, count).astype(int)]


def involved(dialogue: Dialogue) -> set[str]:
    """The services that a dialogue names, or for which it has a value, an intent or a request."""
    names = {*(dialogue.services or ()), *(name for turn in dialogue.turns for name in turn.services or ())}
    for name, frame in (entry for state in dialogue.states for entry in state.items()):
        if frame.slot_values or frame.lists or frame.requested_slots or frame.active_intent != NO_INTENT:
            names.add(name)
    return names


def label_faults(dialogue: Dialogue, schema: Schema) -> Iterator[Problem]:
    """Labels that are missing, or that name something outside the schema. Each is reported once."""
    found: dict[tuple[str, str], int] = {}
    for number, turn in enumerate(dialogue.turns, 1):
        if turn.speaker == "user" and turn.state is None:
            found.setdefault(("missing state", 'a user turn needs its "state"; write {} for an empty one'), number)
        for name, frame in (turn.state or {}).items():
            if name not in schema:
                found.setdefault(("unknown service", _unknown("service", name, list(schema))), number)
                continue
            slots = [slot.name for slot in schema[name].slots]
            for slot in (*frame.slot_values, *frame.lists, *frame.requested_slots):
                if slot not in slots:
                    found.setdefault(("unknown slot", _unknown(f"{name} slot", slot, slots)), number)
            intents = [NO_INTENT, *(intent.name for intent in schema[name].intents)]
            if frame.active_intent not in intents:
                found.setdefault(("unknown intent", _unknown(f"{name} intent", frame.active_intent, intents)), number)
    return (Problem(kind, f"{dialogue.place}, turn {number}", detail) for (kind, detail), number in found.items())


def _unknown(kind: str, name: str, known: list[str]) -> str:
    return f"the schema has no {kind} {name!r}. {suggest(name, known)}"


def absent_from(listing: Path, names: list[str]) -> Problem | None:
    if not names:
        return None
    detail = f"{len(names)} listed dialogues are absent, such as {names[0]}; restore them or correct the list"
    return Problem("absent dialogues", str(listing), detail)


Readers = Mapping[str, Callable[[], Split]]  # by split name; nothing is read until one is called


@dataclass(frozen=True)
class Corpus:
    name: str
    format: str
    readers: Readers
    variants: tuple[str, ...] = ()

    def read(self, name: str) -> Split:
        """The split as it is, faults and all."""
        if name not in self.readers:
            raise UserError(f"{self.name} has no {name!r} split. Choose from: {', '.join(self.readers)}.")
        return replace(self.readers[name](), corpus=self.name, name=name)

    def split(self, name: str) -> Split:
        """The split, fit to train or score on."""
        split = self.read(name)
        if fault := next(split.faults(), None):
            raise UserError(f"{fault.place}: {fault.detail}\n`dst-jax data` lists every problem of a corpus.")
        return split
