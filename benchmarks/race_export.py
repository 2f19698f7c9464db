"""Times an export beside Transformers, and beside itself on a larger schema."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any
from unittest.mock import patch

from serving import exchanges
from timing import OURS, Peer, Race, race

from dst_jax import load
from dst_jax.core.dialogue import Dialogue
from dst_jax.core.schema import Schema, Service, Slot
from dst_jax.data import Split
from dst_jax.runtime.model import Model
from dst_jax.values.spans import words

FLAN = "google/flan-t5-base"
PRECISIONS = ("float32", "bfloat16", "int8")
PEER_BATCHES = (1, 8)
SERVICES, ANSWER_TOKENS = 45, 12


def against_encoder(peer: Peer, export: str, split: Split, rounds: int, dialogues: int) -> dict[str, Any]:
    """Our whole turn, against the bare encoder on the tokens that our network reads."""
    groups = _groups(split, rounds, dialogues)
    live, batch, spare = (load(export) for _ in range(3))  # so that none finds a turn in its tokenizer's cache
    tokens = [_tokens(spare, group, split.schema) for group in groups]

    def encoder(precision: str, size: int, number: int) -> int:
        peer.encode_t5(FLAN, precision, tokens[number], size)
        return _turns(groups[number])

    contenders = {f"{p} in batches of {b}": partial(encoder, p, b) for p in PRECISIONS for b in PEER_BATCHES}
    contenders[OURS] = lambda number: _live(live, groups[number], lambda dialogue: split.schema)
    contenders["batch"] = lambda number: sum(map(len, batch.track(groups[number], split.schema)))
    times = race(contenders, rounds)
    figures: dict[str, Any] = {"tokens_per_input": round(statistics.mean(len(x) for each in tokens for x in each))}
    for precision in PRECISIONS:
        names = [f"{precision} in batches of {size}" for size in PEER_BATCHES]
        figures[precision] = {
            "live": times.against(names[0], "turn"),
            "dev_set": times.against(_fastest(times, names), "turn", ours="batch"),
            "peer_cosine_with_float32": round(peer.t5_fidelity(FLAN, precision, tokens[0][0]), 4),
        }
    return figures


def against_questions(peer: Peer, model: Model, split: Split, rounds: int) -> dict[str, Any]:
    """Against the whole of Flan-T5-base, asked about each slot of the turn's service."""
    groups = _groups(split, rounds, 1)

    def ask(precision: str, number: int) -> int:
        (dialogue,) = groups[number]
        turns = [_questions(dialogue, end, split.schema) for end in dialogue.user_indices[: None if number else 1]]
        peer.answer(FLAN, precision, turns, ANSWER_TOKENS)
        return len(turns)

    contenders = {precision: partial(ask, precision) for precision in PRECISIONS}
    times = race(contenders | {OURS: lambda number: _live(model, groups[number], lambda _: split.schema)}, rounds)
    return {precision: times.against(precision, "turn") for precision in PRECISIONS}


def services(model: Model, split: Split, pool: Schema, rounds: int, dialogues: int) -> dict[str, Any]:
    """The ratio is the time with many services on offer, and no hint, over the time with the dialogue's own."""
    groups = [[each.unlabelled(services=False) for each in group] for group in _groups(split, rounds, dialogues)]
    own = {dialogue.id: _own(dialogue, split.schema) for dialogue in split.dialogues}
    many = Schema.of(islice(pool.values(), SERVICES))
    contenders = {
        OURS: lambda number: _live(model, groups[number], lambda dialogue: own[dialogue.id]),
        "many": lambda number: _live(model, groups[number], lambda dialogue: many),
    }
    return race(contenders, rounds).against("many", "turn", services=len(many))


def slots(model: Model, rounds: int) -> dict[str, Any]:
    """The ratio is the time of a turn with 1,000 slots over that with 100."""

    def turn(count: int) -> Callable[[int], int]:
        details = tuple(Slot(f"detail {1000 + number}", "A detail of the booking") for number in range(count))
        schema = Schema.of([Service("booking", details)])
        return lambda number: len([model.session(schema).update(f"A table for {number + 2} in Oslo")])

    return race({OURS: turn(100), "many": turn(1000)}, rounds).against("many", "turn")


def _groups(split: Split, rounds: int, size: int) -> list[Sequence[Dialogue]]:
    """New dialogues for each round, and one to warm up on."""
    chosen = split.spaced(rounds * size + 1).dialogues
    return [chosen[:1], *(chosen[1 + number :: rounds] for number in range(rounds))]


def _own(dialogue: Dialogue, schema: Schema) -> Schema:
    return Schema.of(schema[name] for name in dict.fromkeys(name for state in dialogue.states for name in state))


def _turns(dialogues: Sequence[Dialogue]) -> int:
    return sum(len(dialogue.user_indices) for dialogue in dialogues)


def _live(model: Model, dialogues: Sequence[Dialogue], schema: Callable[[Dialogue], Schema]) -> int:
    for dialogue in dialogues:
        session = model.session(schema(dialogue))
        for turns in exchanges(dialogue):
            session.extend(turns)
    return _turns(dialogues)


def _tokens(model: Model, dialogues: Sequence[Dialogue], schema: Schema) -> list[list[int]]:
    with patch.object(model.tracker, "encode", wraps=model.tracker.encode) as encode:
        model.track(dialogues, schema)
    return [each.features()["tokens"].tolist() for call in encode.call_args_list for each in call.args[1]]


def _questions(dialogue: Dialogue, end: int, schema: Schema) -> list[str]:
    said = " ".join(f"{turn.speaker.title()}: {turn.text}" for turn in dialogue.turns[: end + 1])
    return [
        f"{said}\nWhat is the {words(slot.name)} ({slot.description})? Answer none if it is not given."
        + f" Options: {', '.join(slot.possible_values)}" * slot.is_categorical
        for name in dialogue.turns[end].services or _own(dialogue, schema)
        for slot in schema[name].slots
    ]


def _fastest(times: Race, names: Sequence[str]) -> str:
    return min(names, key=lambda name: statistics.median(times.seconds[name]))
