"""Error analysis of one run's predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dst_jax.core.dialogue import Dialogue, State, Turn
from dst_jax.core.schema import Schema
from dst_jax.data import Split
from dst_jax.data.corpus import spaced
from dst_jax.data.provenance import Provenance
from dst_jax.scoring import Scores
from dst_jax.scoring.confidence import Bin, calibration, judged_values
from dst_jax.scoring.mistakes import Verdict, verdicts
from dst_jax.scoring.results import protocol_for, score_split, seen_services
from dst_jax.scoring.scores import scored_services

MAX_FAILURES = 25  # dialogues shown, evenly spaced among those that fail
WORST_SLOTS, SLOT_FAILURES = 20, 4  # each of that many slots has that many of its own failing dialogues shown too


class Row(NamedTuple):
    service: str
    slot: str
    gold: tuple[str, ...]
    predicted: str | None
    mistake: str | None


class Failure(NamedTuple):
    id: str
    turns: list[tuple[Turn, list[Row]]]
    mistakes: int  # excluding inherited ones


class SlotErrors(NamedTuple):
    service: str
    slot: str
    wrong: int  # turns
    turns: int  # those in which it has a gold or a predicted value
    dialogues: dict[int, int]  # by the index of each dialogue in which it is wrong, that of the first such turn


@dataclass(frozen=True)
class Findings:
    scores: Scores
    domains: dict[str, str]  # each one's label
    by_turn: dict[int, list[float]]  # joint goal scores, by the user turn's number
    kinds: Counter[str]
    slots: list[SlotErrors]  # those that are ever wrong, the most often first
    calibration: list[Bin]
    failing: int
    failures: dict[int, Failure]  # those that are shown, by the dialogue's index


def examine(split: Split, predicted: Sequence[Sequence[State]], trained_on: Provenance | None = None) -> Findings:
    protocol = protocol_for(split)
    by_turn: dict[int, list[float]] = defaultdict(list)
    kinds: Counter[str] = Counter()
    wrong: Counter[tuple[str, str]] = Counter()
    filled: Counter[tuple[str, str]] = Counter()
    places: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    failing = {}
    for index, (dialogue, states) in enumerate(zip(split.dialogues, predicted, strict=True)):
        judged = list(verdicts(dialogue, states, split.schema, protocol, by_frame=split.by_frame))
        for number, (at, verdict) in enumerate(zip(dialogue.user_indices, judged, strict=True), 1):
            by_turn[number] += verdict.joint
            kinds.update(verdict.mistakes.values())
            wrong.update(verdict.mistakes.keys())
            filled.update(verdict.filled)
            for key in verdict.mistakes:
                places[key].setdefault(index, at)
        if any(verdict.mistakes for verdict in judged):
            failing[index] = dialogue, states, judged
    slots = [SlotErrors(*key, count, filled[key], places[key]) for key, count in wrong.items()]
    slots.sort(key=lambda each: (-each.wrong, each.turns, each.service, each.slot))
    shown = set(spaced(list(failing), MAX_FAILURES))
    shown.update(index for each in slots[:WORST_SLOTS] for index in spaced(list(each.dialogues), SLOT_FAILURES))
    return Findings(
        score_split(split, predicted, protocol, trained_on),
        domains(split.schema, seen_services(split, trained_on)),
        {number: scores for number, scores in by_turn.items() if scores},
        kinds,
        slots,
        calibration(judged_values(split, predicted, protocol)),
        len(failing),
        {index: _failure(split, *failing[index]) for index in sorted(shown)},
    )


def domains(schema: Schema, seen: frozenset[str] | None) -> dict[str, str]:
    """The scorer's domains, labelled as in GOLOMB's Figure 2: * if no service was seen in training, ** if only some."""
    known: dict[str, set[bool]] = defaultdict(set)
    for name in sorted(schema):
        known[name.split("_")[0]].add(seen is None or name in seen)
    return {domain: domain + "*" * len(flags) * (False in flags) for domain, flags in known.items()}


def _failure(split: Split, dialogue: Dialogue, states: Sequence[State], judged: Sequence[Verdict]) -> Failure:
    remaining = zip(states, judged, strict=True)
    turns = [(t, list(_rows(split, t, *next(remaining))) if t.speaker == "user" else []) for t in dialogue.turns]
    fresh = sum(kind != "inherited" for verdict in judged for kind in verdict.mistakes.values())
    return Failure(dialogue.id, turns, fresh)


def _rows(split: Split, turn: Turn, state: State, verdict: Verdict) -> Iterator[Row]:
    for name in scored_services(turn, split.schema, by_frame=split.by_frame):
        gold, guess = (turn.state or State()).frame(name), state.frame(name)
        for slot in sorted(gold.values() | guess.values()):
            right = (_listed(gold.lists[slot]),) if slot in gold.lists else gold.slot_values.get(slot, ())
            predicted = _listed([item] for item in guess.items(slot)) if slot in guess.lists else guess.value(slot)
            yield Row(name, slot, right, predicted, verdict.mistakes.get((name, slot)))


def _listed(items: Iterable[Sequence[str]]) -> str:
    return f"[{', '.join(map(' | '.join, items))}]"
