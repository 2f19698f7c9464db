"""A split's scores with their signature, as `score` and `evaluate` report them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from dst_jax.corpora import Split
from dst_jax.dialogue import State
from dst_jax.scoring import Protocol, Scores, score


def protocol_for(split: Split, *, exact_match: bool = False, across_turn: bool = False) -> Protocol:
    """The corpus's own protocol, or one of the official SGD scorer's stricter modes."""
    matching = "exact" if exact_match else "fuzzy" if split.by_frame else "caseless"
    return Protocol(matching, across_turn or not split.by_frame)  # type: ignore[arg-type]


def score_split(split: Split, predicted: Sequence[Sequence[State]], protocol: Protocol | None = None) -> Scores:
    protocol = protocol or protocol_for(split)
    return score(split.dialogues, predicted, split.schema, protocol, by_frame=split.by_frame, seen=split.seen)


def fingerprint(split: Split) -> str:
    """A hash of the schema, text and labels, however the files are named or laid out."""
    digest = hashlib.sha256(msgspec.json.encode(split.schema, order="deterministic"))
    for dialogue in split.dialogues:
        digest.update(msgspec.json.encode(dialogue.turns, order="deterministic"))
    return digest.hexdigest()[:12]


def results(
    split: Split, predicted: Sequence[Sequence[State]], protocol: Protocol, condition: str = ""
) -> dict[str, Any]:
    """The official scorer's groups and keys, then ours. `condition` says what a tracker was shown."""
    scores = score_split(split, predicted, protocol)
    size = f"dialogues:{len(split.dialogues)}|turns:{sum(map(len, predicted))}"
    signature = f"corpus:{split.corpus}|split:{split.name}|{size}|data:{fingerprint(split)}|{protocol}|{condition}"
    return {
        **scores.groups,
        "#SLOTS": scores.slots,
        "#SLOT_ERRORS": scores.slot_errors,
        "#INTERVAL_95": dict(zip(("low", "high"), scores.interval(), strict=True)),
        "signature": signature.rstrip("|"),
    }
