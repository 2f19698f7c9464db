"""One sequence for the encoder: the context's tokens, then one position for each element of the schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dst_jax.dialogue import Speaker, State
from dst_jax.schema import DONTCARE, Service, Slot
from dst_jax.trackers.onepass.codes import Choice, Fact, Kind, Source
from dst_jax.trackers.spans import Text

# An element's words come in bags, each of which the network pools into one vector. These are their sizes in tokens.
BAGS = {"name": 8, "description": 24, "held": 6, "acts": 4}
MAX_PARENTS = 5


@dataclass(slots=True)
class Position:
    kind: Kind
    facts: int  # a bit for each Fact
    name: Sequence[int]
    description: Sequence[int] = ()
    held: Sequence[int] = ()
    acts: Sequence[int] = ()
    parents: Sequence[int] = ()  # positions that it attends to; the first is its service, or a value's slot
    required: Sequence[bool] = ()  # for each parent, whether it is an intent that requires this slot
    stem: int = 0  # equal for a listed value and the tokens that mention it
    label: str = ""  # an intent's name, or a value
    owner: tuple[str, str] = ("", "")  # a slot's service and name


@dataclass(frozen=True)
class Utterance:
    start: int
    text: Text
    turn: int
    speaker: Speaker


@dataclass(frozen=True)
class Asked:
    """A slot that the sheet asks about, and where it and its listed values stand."""

    service: Service
    slot: Slot
    position: int
    values: range


@dataclass
class Sheet:
    memory: State
    positions: list[Position] = field(default_factory=list)
    utterances: list[Utterance] = field(default_factory=list)
    services: dict[str, int] = field(default_factory=dict)
    intents: dict[str, range] = field(default_factory=dict)  # of the services that the sheet asks about
    slots: dict[tuple[str, str], int] = field(default_factory=dict)
    asked: list[Asked] = field(default_factory=list)

    def add(self, position: Position) -> int:
        self.positions.append(position)
        return len(self.positions) - 1

    def features(self) -> dict[str, np.ndarray]:
        count = len(self.positions)
        features: dict[str, np.ndarray] = {name: np.zeros((count, size), np.int32) for name, size in BAGS.items()}
        features |= {name: np.zeros((count, MAX_PARENTS), np.int32) for name in ("parents", "required")}
        for index, position in enumerate(self.positions):
            for name, array in features.items():
                if entries := getattr(position, name)[: array.shape[1]]:
                    array[index, : len(entries)] = entries
        parents = features["parents"]
        features["parents"] = np.where(parents > 0, parents - np.arange(count, dtype=np.int32)[:, None], 0)
        features["kinds"] = np.array([position.kind for position in self.positions], np.int32)
        features["facts"] = np.array([position.facts for position in self.positions], np.int32)
        features["stems"] = np.array([position.stem for position in self.positions], np.int32)
        features["positions"] = np.where(features["kinds"] == Kind.CONTEXT, np.arange(count, dtype=np.int32), 1)
        features["utterances"] = np.zeros(count, np.int32)
        for number, utterance in enumerate(self.utterances, 1):
            features["utterances"][utterance.start : utterance.start + len(utterance.text.tokens)] = number
        return features

    def utterance_at(self, position: int) -> Utterance:
        return next(utterance for utterance in reversed(self.utterances) if utterance.start <= position)

    def mentions(self, position: int) -> list[int]:
        """Where the user begins to say the listed value that stands at `position`."""
        value, user = self.positions[position], self.utterances[-1]
        tokens = range(user.start, user.start + len(user.text.tokens)) if value.facts >> Fact.SAID & 1 else ()
        return [at for at in tokens if self.positions[at].stem == value.stem]

    def outcome(self, asked: Asked, choice: Choice) -> str | None:
        """The slot's value if it makes this choice."""
        target = asked.position + choice.offset
        service, slot = self.positions[target].owner
        match choice.source:
            case Source.KEEP | Source.COPY:
                return self.memory.frame(service).value(slot)
            case Source.OFFER | Source.COPY_OFFER:
                return self.memory[service].offers[slot].value
            case Source.VALUE:
                return self.positions[target].label
            case Source.SPAN:
                utterance = self.utterance_at(target)
                return utterance.text.cut(target - utterance.start, target - utterance.start + choice.extent)
        return DONTCARE if choice.source == Source.DONTCARE else None

    def choices_for(self, asked: Asked, values: tuple[str, ...]) -> Iterator[Choice]:
        """Every choice open to the slot that gives it one of the values, in any letter case."""
        right = {value.casefold() for value in values}
        here = self.positions[asked.position].facts
        plain = [Choice(Source.KEEP), Choice(Source.DONTCARE)] + [Choice(Source.OFFER)] * (here >> Fact.OFFERED & 1)
        listed = [Choice(Source.VALUE, position - asked.position) for position in asked.values]
        copies = [
            Choice(source, position - asked.position)
            for position in self.slots.values()
            for source, fact in ((Source.COPY, Fact.HELD), (Source.COPY_OFFER, Fact.OFFERED))
            if position != asked.position and self.positions[position].facts >> fact & 1
        ]
        for group in (plain, listed):
            yield from (choice for choice in group if (self.outcome(asked, choice) or "").casefold() in right)
        if not asked.slot.is_categorical:
            for utterance in reversed(self.utterances):
                for first, last in utterance.text.find(values):
                    yield Choice(Source.SPAN, utterance.start + first - asked.position, last - first)
        yield from (choice for choice in copies if (self.outcome(asked, choice) or "").casefold() in right)
