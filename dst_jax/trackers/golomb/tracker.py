"""Asks about every slot of a turn's services, and adds the updates to the tracker's own last state."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from tokenizers import Tokenizer

from dst_jax.dialogue import Frame, State, Turn
from dst_jax.networks.bert import BertShape
from dst_jax.networks.inference import STREAM, Outputs, Runner
from dst_jax.networks.layers import Mode
from dst_jax.networks.weights import Blueprint, Weights
from dst_jax.packing import Example, Streams
from dst_jax.schema import NO_INTENT
from dst_jax.trackers.base import History
from dst_jax.trackers.golomb import network
from dst_jax.trackers.golomb.features import Answer, Gate, GolombOptions, Question, Questioner, Role
from dst_jax.trackers.golomb.updates import update
from dst_jax.trackers.spans import MAX_SPAN, Reader

TURNS_AT_ONCE = 128


class Golomb:
    streams: ClassVar[tuple[str, ...]] = (STREAM,)
    reads_schema = True

    def __init__(self, options: GolombOptions, architecture: BertShape, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.blueprint = Blueprint(partial(network.Network, options, architecture))
        self.counts: Counter[str] = Counter()
        self._questioner = Questioner(options, Reader(tokenizer), architecture.positions)
        self._run = Runner(lambda weights, features: self.blueprint.bind(weights)(features, Mode()))

    def examples(self, history: History, labels: Sequence[State], rng: np.random.Generator) -> list[Example]:
        examples = []
        for name in history.services:
            service, gold = history.schema[name], labels[0].frame(name)
            for slot in service.slots:
                values, requested = update(history, name, slot, gold), slot.name in gold.requested_slots
                sampled = rng.random() < self.options.sampling(slot)
                if not (values or requested or sampled):
                    continue
                question = self._questioner.ask(history, service, slot)
                if answer := question.answer(gold, values):
                    examples.append(question.example(answer))
                elif history.previous.frame(name).value(slot.name) not in values:
                    self.counts["updates skipped, their value being out of reach"] += 1
                elif requested or sampled:  # the value is still out of reach, and this turn does not touch it
                    examples.append(question.example(question.answer(gold, ())))
        return examples

    def loss(self, weights: Weights, batch: Streams, mode: Mode) -> tuple[Array, Array]:
        features = jax.tree.map(jnp.asarray, batch[STREAM])
        return network.loss(self.blueprint.bind(weights)(features, mode), features)

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        states = []
        for start in range(0, len(histories), TURNS_AT_ONCE):
            asked = [(history, self.read(history)) for history in histories[start : start + TURNS_AT_ONCE]]
            outputs = iter(self._run(weights, [question.example() for _, questions in asked for question in questions]))
            for history, questions in asked:
                states.append(
                    self.state(history, questions, self._answers(questions, [next(outputs) for _ in questions]))
                )
        return states

    def rereads(self, turns: Sequence[Turn]) -> int:
        return 0

    def warm_up(self, weights: Weights, history: History) -> None:
        for question in self.read(history)[:1]:
            self._run.warm_up(weights, question.example(), 2 * self.architecture.positions)

    def read(self, history: History) -> list[Question]:
        services = (history.schema[name] for name in history.services)
        return [self._questioner.ask(history, service, slot) for service in services for slot in service.slots]

    def state(self, history: History, questions: Sequence[Question], answers: Sequence[Answer]) -> State:
        state = history.previous.carried()
        frames = {name: Frame(dict(state.frame(name).slot_values)) for name in history.services}
        for question, answer in zip(questions, answers, strict=True):
            frame, slot = frames[question.service.name], question.slot.name
            frame.active_intent = question.service.intents[answer.intent - 1].name if answer.intent else NO_INTENT
            frame.requested_slots += (slot,) * answer.requested
            if value := question.value(answer):
                frame.slot_values[slot] = (value,)
        state.update({name: frame for name, frame in frames.items() if name in state or frame != Frame()})
        return state

    def _answers(self, questions: Sequence[Question], outputs: Sequence[Outputs]) -> list[Answer]:
        """A service's intent is the one with the highest mean log-probability over its slots' sequences."""
        intents: dict[str, np.ndarray] = {}
        for question, logits in zip(questions, outputs, strict=True):
            name = question.service.name
            intents[name] = intents.get(name, 0) + _choices(question, logits, "intent", Role.INTENT)
        answers = []
        for question, logits in zip(questions, outputs, strict=True):
            gate = int(logits["gate"][0].argmax())
            answers.append(
                Answer(
                    gate,
                    int(logits["requested"][0].argmax()),
                    int(intents[question.service.name].argmax()),
                    int(_choices(question, logits, "value", Role.VALUE).argmax()),
                    *(_best_span(question, logits) if gate == Gate.POINTER else (0, 0)),
                )
            )
        return answers


def _choices(question: Question, logits: Outputs, head: str, marker: Role) -> np.ndarray:
    """The logits of NONE and of each choice, from their markers or from [CLS]."""
    count = question.features[f"{head}_count"][0]
    if not count:
        return np.zeros(1)
    return (
        logits[head][0, :count] if logits[head].shape[-1] > 1 else logits[head][question.features["roles"] == marker, 0]
    )


def _best_span(question: Question, logits: Outputs) -> tuple[int, int]:
    """Whole words within one utterance, or the empty span on [CLS]."""
    starts, ends = logits["start"][:, 0], logits["end"][:, 0]
    spans = [(0, 0)]
    for offset, text in question.context:
        lasts = np.flatnonzero(text.ends_word).tolist()
        firsts = np.flatnonzero(text.begins_word).tolist()
        spans += [(offset + first, offset + last) for first in firsts for last in lasts if 0 <= last - first < MAX_SPAN]
    first, last = np.array(spans).T
    return spans[int((starts[first] + ends[last]).argmax())]
