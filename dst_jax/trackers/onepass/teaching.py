"""Turns a labelled turn into training examples, with the noise that prepares the tracker for its own mistakes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from dst_jax.bounds import Share, SomeShare
from dst_jax.dialogue import Frame, State
from dst_jax.networks.inference import STREAM
from dst_jax.packing import Example
from dst_jax.schema import DONTCARE, NO_INTENT
from dst_jax.trackers.base import History, Options
from dst_jax.trackers.mentions import plain
from dst_jax.trackers.onepass.codes import Choice, Fact, Kind, Source
from dst_jax.trackers.onepass.drafting import Drafter, Question
from dst_jax.trackers.onepass.recalling import Recollection, changed
from dst_jax.trackers.onepass.scene import Scene
from dst_jax.trackers.onepass.sheet import Asked, Sheet
from dst_jax.trackers.spans import Reader

MAX_RIGHT = 4  # choices that a label lists
MAX_RIVALS = 6  # services that a turn does not concern, shown so that it learns to say so
HEADS = ("concerned", "intent", "requested", "update", "offer")


class OnePassOptions(Options, frozen=True, kw_only=True, tag="onepass"):
    share_above: Share | None = 0.95  # a slot this sure may take words that a surer one has; with None, none may
    imply_intent: bool = False  # a service with no intents is shown with one that takes every slot
    # The rest are shares of the training data:
    hide_acts: Share = 0.4  # of turns, shown with the system's text in place of its acts
    keep_unchanged: Share = 0.4  # of turns that change no value
    keep_idle_slots: SomeShare = 0.5  # those kept weigh more, to make up for the rest
    intent_noise: Share = 0.1  # of turns, whose previous intent is drawn at random
    forget_values: Share = 0.05  # of held values that the system has just repeated, so that it learns to recover
    mistake_values: Share = 0.02  # of those, and of values that the user now gives, so that it learns to correct
    word_dropout: Share = 0.1  # of the words of the schema's names and descriptions


class Lesson:
    def __init__(
        self,
        options: OnePassOptions,
        history: History,
        labels: Sequence[State],
        rng: np.random.Generator,
        counts: Counter[str],
    ) -> None:
        self._options, self._history, self._gold, self._rng, self._counts = options, history, labels[0], rng, counts
        self._recollection = Recollection(history, labels)
        self._before, self._concerned = self._recollection.previous, self._recollection.concerned
        focus = [name for name, frame in self._before.items() if frame.in_focus]
        acts = [act for _, turn in history.since_last_state() for act in self._recollection.acts(turn, focus)]
        self._offered = {(act.service, act.slot): act.values for act in acts if act.about_slot}

    def examples(self, reader: Reader, max_positions: int) -> Iterator[Example]:
        for _ in range(self._repeats()):
            scene = Scene.of(self._history, self._noisy(), use_acts=not self._happens(self._options.hide_acts))
            questions, weights = self._questions(scene)
            others = [name for name in self._history.schema if name not in self._concerned]
            rivals = [others[index] for index in self._rng.permutation(len(others))[:MAX_RIVALS]]
            for sheet in Drafter(scene, reader, max_positions).sheets(questions, [*self._concerned, *rivals]):
                yield Example({STREAM: self._blurred(sheet.features()) | self._labels(scene, sheet, weights)})

    def _happens(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _repeats(self) -> int:
        """Turns that move to another service are few and hard; turns that change nothing are many and easy."""
        if self._before and any(not self._before.frame(name).in_focus for name in self._concerned):
            return 2
        frames = [(self._before.frame(name), self._gold.frame(name)) for name in self._concerned]
        changes = any(changed(old, new, slot) for old, new in frames for slot in old.slot_values | new.slot_values)
        return int(changes or self._happens(self._options.keep_unchanged))

    def _noisy(self) -> State:
        state = State()
        for name, frame in self._before.items():
            service, gold = self._history.schema[name], self._gold.frame(name)
            values = {slot: (self._any(spellings),) for slot, spellings in frame.slot_values.items()}
            for slot in service.slots:
                held, now = frame.slot_values.get(slot.name, ()), gold.slot_values.get(slot.name, ())
                repeated = set(self._offered.get((name, slot.name), ())) & set(held)
                if repeated and self._happens(self._options.forget_values):
                    del values[slot.name]
                given = not held and any(plain(value) in plain(self._history.turns[-1].text) for value in now)
                if (repeated or given) and self._happens(self._options.mistake_values):
                    others = slot.possible_values or [value for *_, value in self._recollection.values] or [DONTCARE]
                    values[slot.name] = (self._any(others),)
            state[name] = replace(frame, slot_values=values)
            if self._happens(self._options.intent_noise):
                state[name].active_intent = self._any([NO_INTENT, *(intent.name for intent in service.intents)])
        return state

    def _any(self, texts: Sequence[str]) -> str:
        return texts[int(self._rng.integers(len(texts)))]

    def _questions(self, scene: Scene) -> tuple[list[Question], dict[tuple[str, str], float]]:
        questions, weights = [], {}
        for name in dict.fromkeys([*self._concerned, *scene.listening]):
            service, before, gold = self._history.schema[name], self._before.frame(name), self._gold.frame(name)
            for slot in service.slots:
                busy = changed(before, gold, slot.name) or slot.name in gold.requested_slots
                busy |= (name, slot.name) in self._offered or (not before.in_focus and service.is_settable(slot.name))
                if busy or self._happens(self._options.keep_idle_slots):
                    questions.append((service, slot))
                    weights[name, slot.name] = 1.0 if busy else 1 / self._options.keep_idle_slots
        return questions, weights

    def _blurred(self, features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        in_schema = np.isin(features["kinds"], (Kind.SERVICE, Kind.INTENT, Kind.SLOT))
        described = (in_schema & (features["description"][:, 0] > 0))[:, None]
        for bag in ("name", "description"):
            features[bag][described & (self._rng.random(features[bag].shape) < self._options.word_dropout)] = 0
        return features

    def _labels(self, scene: Scene, sheet: Sheet, weights: dict[tuple[str, str], float]) -> dict[str, np.ndarray]:
        count = len(sheet.positions)
        labels: dict[str, np.ndarray] = {f"{head}_weight": np.zeros(count, np.float32) for head in HEADS}
        labels |= {head: np.zeros(count, np.int32) for head in ("concerned", "requested")}
        labels |= {head: np.zeros((count, MAX_RIGHT, 3), np.int32) for head in ("update", "offer")}
        for name, intents in sheet.intents.items():
            at = sheet.services[name]
            labels["concerned"][at] = name in self._concerned
            labels["concerned_weight"][at] = len(self._history.schema) > 1
            active = next((i for i in intents if sheet.positions[i].label == self._gold.frame(name).active_intent), at)
            labels["intent_weight"][active] = name in self._concerned

        def teach(head: str, asked: Asked, right: list[Choice]) -> None:
            if right:
                labels[head][asked.position, : len(right)] = right
                labels[f"{head}_weight"][asked.position] = weights[asked.service.name, asked.slot.name]

        for asked in sheet.asked:
            name, slot = asked.service.name, asked.slot.name
            if name in self._concerned:
                labels["requested"][asked.position] = slot in self._gold.frame(name).requested_slots
                labels["requested_weight"][asked.position] = weights[name, slot]
                right = right_choices(sheet, asked, self._before.frame(name), self._gold.frame(name))
                self._counts["updates skipped, their value being out of reach"] += not right
                teach("update", asked, right * asked.service.is_settable(slot))
            if scene.readings:
                teach("offer", asked, offer_choices(sheet, asked, self._offered.get((name, slot), ())[:1]))
        return labels


def right_choices(sheet: Sheet, asked: Asked, before: Frame, gold: Frame) -> list[Choice]:
    slot = asked.slot.name
    held, values = sheet.memory.frame(asked.service.name).value(slot), gold.slot_values.get(slot, ())
    if not values:
        return [Choice(Source.CLEAR if held else Source.KEEP)]
    if not asked.service.is_settable(slot):
        return []
    if held and held in before.slot_values.get(slot, ()) and not changed(before, gold, slot):
        values += (held,)
    return list(islice(sheet.choices_for(asked, values), MAX_RIGHT))


def offer_choices(sheet: Sheet, asked: Asked, values: tuple[str, ...]) -> list[Choice]:
    """How to read an offer of `values`, or of nothing, from the system's text."""
    if not values:
        return [Choice(Source.KEEP)]
    read = (
        choice
        for choice in sheet.choices_for(asked, values)
        if choice.source == Source.VALUE
        or sheet.positions[asked.position + choice.offset].facts >> Fact.SYSTEM_TEXT & 1
    )
    return list(islice(read, MAX_RIGHT))
