"""A fine-tuned T5-small tracks MultiWOZ, live and in batches. Only our time includes tokenising and parsing."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from msgspec.structs import replace
from timing import OURS, T5_SMALL, Peer, race, timed

from dst_jax import load
from dst_jax.core.dialogue import Dialogue, State
from dst_jax.networks.families import T5_NAMES, renamed
from dst_jax.runtime.model import Model
from dst_jax.trackers.base import History
from dst_jax.trackers.seq2seq.tracker import Seq2Seq

BEAMS = 5
LIVE_ROUNDS, LIVE_DIALOGUES = 5, 2
BATCH_ROUNDS, BATCH_DIALOGUES = 3, 48
AGREEMENT = 0.97  # minimum share of matching turns in float32; rounding can flip near ties

Rows = list[list[int]]


class Heat:
    """Rounds of dialogues. The peers are given the inputs that our tracker builds."""

    def __init__(self, model: Model, rounds: list[Sequence[Dialogue]]) -> None:
        self.model, self.rounds, like = model, rounds, model.tracker
        self.tracker = Seq2Seq(like.options, like.architecture, like.tokenizer)  # so that the model's caches stay cold
        self.states: dict[int, list[list[State]]] = {}
        self.outputs: dict[str, dict[int, Rows]] = {}
        self.inputs = [[self._context(h).tokens for h in self._histories(number)] for number in range(len(rounds))]

    def live(self, number: int) -> int:
        self.states[number] = []
        for dialogue in self.rounds[number]:
            session, texts = self.model.session(), [None, *(turn.text for turn in dialogue.turns)]
            self.states[number].append([session.update(texts[at + 1], texts[at]) for at in dialogue.user_indices])
        return len(self.inputs[number])

    def batched(self, number: int) -> int:
        self.states[number] = self.model.track(self.rounds[number])
        return len(self.inputs[number])

    def peer(self, name: str, decode: Callable[[Rows], Rows], number: int) -> int:
        self.outputs.setdefault(name, {})[number] = decode(self.inputs[number])
        return len(self.inputs[number])

    def agreement(self, name: str, least: float = AGREEMENT) -> float:
        """The share of turns on which the peer's output parses to our state."""
        same = [
            self.tracker.state(history, [self._context(history)], [output]) == ours
            for number, outputs in self.outputs[name].items()
            for history, output, ours in zip(self._histories(number), outputs, chain(*self.states[number]), strict=True)
        ]
        if np.mean(same) < least:
            sys.exit(f"{name} agrees with us on only {sum(same)} of {len(same)} turns, so there is no ratio to report.")
        return round(float(np.mean(same)), 4)

    def _context(self, history: History) -> Any:
        return self.tracker.read(history)[0]

    def _histories(self, number: int) -> list[History]:
        dialogues = self.rounds[number]
        tracked = self.states.get(number) or [[] for _ in dialogues]
        return [
            History.of(dialogue.unlabelled(), self.model.schema, end, states[:turn])
            for dialogue, states in zip(dialogues, tracked, strict=True)
            for turn, end in enumerate(dialogue.user_indices)
        ]


def _with_beams(model: Model) -> Model:
    options = replace(model.tracker.options, beams=BEAMS)
    return Model(Seq2Seq(options, model.tracker.architecture, model.tracker.tokenizer), model.weights, model.schema)


def ratios(peer: Peer, run: Path, dialogues: Sequence[Dialogue], *, live_turns: bool) -> dict[str, Any]:
    """Races live turns, or else a dev set."""
    model = _with_beams(load(run))
    options = model.tracker.options
    if options.label_smoothing or options.recent_turns or options.describe_schema:
        sys.exit("The peers need a full-history model trained without label smoothing, as t5_small_multiwoz is.")
    with tempfile.TemporaryDirectory() as folder:
        _export(peer, model, folder)
        search = options.beams, options.max_target_tokens

        @cache
        def process(precision: str, workers: int) -> Peer:
            """One process per setting, since a second OpenMP thread pool in a process can halve its speed."""
            return Peer(peer.python)

        def translate(precision: str, batch: int, workers: int, inputs: Rows) -> Rows:
            return process(precision, workers).translate(folder, inputs, *search, precision, workers, batch)

        def singly(precision: str, workers: int, inputs: Rows) -> Rows:
            return [translate(precision, 1, workers, [tokens])[0] for tokens in inputs]

        threads = peer.describe()["threads"]
        live = Heat(model, _rounds(dialogues, LIVE_ROUNDS, LIVE_DIALOGUES))
        if live_turns:
            peers = {
                "ctranslate2": _fastest(partial(singly, "float32"), threads, live.inputs[0]),
                "ctranslate2_int8": _fastest(partial(singly, "int8"), threads, live.inputs[0]),
                "transformers": lambda inputs: peer.generate(folder, inputs, *search),
            }
            return _figures("turn", live, live.live, peers, ours=model.warm_up)
        trial, figures = list(chain(*live.inputs))[:64], {}
        peers = {"ctranslate2": _fastest(partial(translate, "float32", 16), threads, trial)}
        for work, ours in (("evaluate", model), ("evaluate_bfloat16", _with_beams(load(run, bfloat16=True)))):
            batched = Heat(ours, _rounds(dialogues[::-1], BATCH_ROUNDS, BATCH_DIALOGUES))
            figures |= _figures(work, batched, batched.batched, peers, ours=ours.warm_up)
        return figures


def _figures(
    work: str, heat: Heat, track: Callable[[int], int], peers: dict[str, Any], **prepare: Callable[[], None]
) -> dict[str, Any]:
    contenders = {OURS: track} | {name: partial(heat.peer, name, decode) for name, decode in peers.items()}
    times, turns = race(contenders, len(heat.rounds) - 1, **prepare), sum(map(len, heat.inputs[1:]))
    return {
        f"{work}_vs_{name}": times.against(
            name, "turn", turns=turns, agreement=heat.agreement(name, 0 if name.endswith("int8") else AGREEMENT)
        )
        for name in peers
    }


def _rounds(dialogues: Sequence[Dialogue], count: int, size: int) -> list[Sequence[Dialogue]]:
    """Splits dialogues into disjoint rounds, after a warm-up round of one dialogue."""
    return [dialogues[:1], *(dialogues[1 + size * number :][:size] for number in range(count))]


def _fastest(decode: Callable[[int, Rows], Rows], threads: int, inputs: Rows) -> Callable[[Rows], Rows]:
    """Picks the faster CTranslate2 setting: one worker with all the threads, or one worker per thread."""

    def seconds(workers: int) -> float:
        decode(workers, inputs[:1])
        return timed(decode, workers, inputs)[0]

    return partial(decode, min({1, threads}, key=seconds))


def _export(peer: Peer, model: Model, folder: str) -> None:
    weights = {}
    for theirs in peer.weight_names(T5_SMALL):
        name = renamed(theirs, T5_NAMES)
        weight = np.asarray(model.weights[f"backbone.{name}"])
        weights[theirs] = np.ascontiguousarray(weight.T if name.endswith("kernel") else weight)
    safetensors.numpy.save_file(weights, Path(folder, "ours"))
    peer.convert(T5_SMALL, folder)
