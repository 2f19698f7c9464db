"""Turns the five heads' logits into answers, and the answers into the next state."""

from collections.abc import Sequence

import numpy as np

from dst_jax.core.dialogue import Frame, State
from dst_jax.core.schema import NO_INTENT
from dst_jax.networks.packing import Outputs
from dst_jax.trackers.base import History
from dst_jax.trackers.golomb.features import Answer, Gate, Question, Role
from dst_jax.values.spans import MAX_SPAN


def next_state(history: History, questions: Sequence[Question], answers: Sequence[Answer]) -> State:
    state = history.previous.carried()
    frames = {name: Frame(dict(state.frame(name).slot_values)) for name in history.services}
    for question, answer in zip(questions, answers, strict=True):
        frame, slot = frames[question.service.name], question.slot.name
        frame.active_intent = question.service.intents[answer.intent - 1].name if answer.intent else NO_INTENT
        frame.requested_slots += (slot,) * answer.requested
        if (value := question.value(answer)) and question.service.is_settable(slot):
            frame.slot_values[slot] = (value,)
    state.update({name: frame for name, frame in frames.items() if name in state or frame != Frame()})
    return state


def best_answers(questions: Sequence[Question], outputs: Sequence[Outputs]) -> list[Answer]:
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
