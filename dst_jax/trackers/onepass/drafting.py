"""Writes a scene and the slots to ask about onto sheets."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from dst_jax.dialogue import Act, Frame, Speaker
from dst_jax.schema import DONTCARE, NO_INTENT, Service, Slot
from dst_jax.trackers.base import TurnTooLongError
from dst_jax.trackers.mentions import ValueIndex, plain, stem
from dst_jax.trackers.onepass.codes import Fact, Kind
from dst_jax.trackers.onepass.scene import Scene
from dst_jax.trackers.onepass.sheet import MAX_PARENTS, Asked, Position, Sheet, Utterance
from dst_jax.trackers.spans import Reader, Text

MAX_ASKED = 256  # positions of slots and values on one sheet; the rest go on further sheets
MAX_VALUES = 48  # of a categorical slot; a longer list is cut to those most like the text
MAX_SUGGESTIONS = 3  # of a free-form slot's listed values
MAX_SYSTEM_TOKENS = 128
SUGGESTED, NEAR = 0.35, 0.6  # shares of a value's trigrams

Question = tuple[Service, Slot]


def _bits(*facts: tuple[Fact, object]) -> int:
    return sum(1 << fact for fact, holds in facts if holds)


@lru_cache(maxsize=1 << 12)
def _index(service: Service, slot: str) -> ValueIndex:
    return ValueIndex(next(each for each in service.slots if each.name == slot).possible_values)


@lru_cache(maxsize=1 << 14)
def _schema_facts(service: Service, name: str, active_intent: str) -> int:
    slot, intents = service.slot(name), service.intents
    active = [intent for intent in intents if intent.name == active_intent]
    return _bits(
        (Fact.CATEGORICAL, slot and slot.is_categorical),
        (Fact.SETTABLE, service.is_settable(name)),
        (Fact.FOR_TRANSACTION, any(i.is_transactional and name in i.required_slots for i in intents)),
        (
            Fact.FOR_SEARCH,
            any(not i.is_transactional and name in (*i.required_slots, *i.optional_slots) for i in intents),
        ),
        (Fact.REQUIRED_NOW, any(name in intent.required_slots for intent in active)),
        (Fact.OPTIONAL_NOW, any(name in intent.optional_slots for intent in active)),
    )


class Drafter:
    """Elements never attend to their siblings, so neither their order nor the sheet they fall on matters."""

    def __init__(self, scene: Scene, reader: Reader, max_positions: int) -> None:
        self._scene, self._reader, self._max_positions = scene, reader, max_positions
        self._text = scene.history.turns[-1].text
        self._said, self._system_said = plain(self._text), plain(scene.system_text)
        self._everywhere = _bits((Fact.PRESENT, True), (Fact.READING, scene.readings))

    def sheets(self, questions: Sequence[Question], candidates: Collection[str]) -> Iterator[Sheet]:
        """`candidates` are the services of which to ask whether the turn concerns them, and with what intent."""
        sheet, size = self._begin(), 0
        for name in candidates:
            self._add_service(sheet, name, with_intents=True)
        for service, slot in questions:
            if size >= MAX_ASKED:
                yield self._finish(sheet)
                sheet, size = self._begin(), 0
            self._add_service(sheet, service.name, with_intents=True)
            position = self._add_slot(sheet, service, slot)
            if service.is_settable(slot.name) and slot.possible_values:
                self._add_values(sheet, service, slot, position)
            sheet.asked.append(Asked(service, slot, position, range(position + 1, len(sheet.positions))))
            size += len(sheet.positions) - position
        yield self._finish(sheet)

    def _begin(self) -> Sheet:
        """`[CLS]`, the system's acts as words or else its text, `[SEP]`, the user's text, `[SEP]`."""
        scene, reader, sheet = self._scene, self._reader, Sheet(self._scene.memory)
        user, room = reader.text(self._text), self._max_positions - 3
        if len(user.tokens) > room:
            raise TurnTooLongError(scene.history, len(user.tokens), room)
        room = min(room - len(user.tokens), MAX_SYSTEM_TOKENS)
        acts = self._act_words()[:room]
        room -= len(acts)
        readings = []
        for index, turn in scene.readings:
            readings.append((index, reader.text(turn.text).tail(room)))
            room -= len(readings[-1][1].tokens)
        self._add_tokens(sheet, [reader.start, *acts])
        for index, text in reversed(readings):
            self._add_utterance(sheet, text, index, "system")
        self._add_tokens(sheet, [reader.separator])
        self._add_utterance(sheet, user, scene.now, "user")
        self._add_tokens(sheet, [reader.separator])
        return sheet

    def _finish(self, sheet: Sheet) -> Sheet:
        """Adds the slots that are not asked about but have a value to copy."""
        for name, frame in self._scene.memory.items():
            if service := self._scene.history.schema.get(name):
                for slot in service.slots:
                    if (name, slot.name) not in sheet.slots and (frame.value(slot.name) or slot.name in frame.offers):
                        self._add_service(sheet, name, with_intents=False)
                        self._add_slot(sheet, service, slot)
        return sheet

    def _act_words(self) -> list[int]:
        """Each act's name, with the intents that it offers or the slots that it asks for, and no values."""
        objects: dict[str, list[str]] = {}
        for act in self._scene.acts:
            objects.setdefault(act.act, []).extend(act.values if act.about_intent else [] if act.values else [act.slot])
        return [token for act, names in objects.items() for name in (act, *names) for token in self._reader.name(name)]

    def _add_tokens(self, sheet: Sheet, tokens: list[int]) -> None:
        sheet.positions += [Position(Kind.CONTEXT, self._everywhere, (token,)) for token in tokens]

    def _add_utterance(self, sheet: Sheet, text: Text, turn: int, speaker: Speaker) -> None:
        sheet.utterances.append(Utterance(len(sheet.positions), text, turn, speaker))
        facts = self._everywhere | 1 << (Fact.USER_TEXT if speaker == "user" else Fact.SYSTEM_TEXT)
        for token, (at, to), begins, ends in zip(
            text.tokens, text.offsets, text.begins_word, text.ends_word, strict=True
        ):
            shape = begins << Fact.BEGINS_WORD | ends << Fact.ENDS_WORD | text.string[at].isupper() << Fact.CAPITALISED
            sheet.add(Position(Kind.CONTEXT, facts | shape, (token,), stem=stem(text.string[at:to])))

    def _standing(self, service: str) -> int:
        frame = self._scene.memory.get(service)
        return self._everywhere | _bits((Fact.NEW, frame is None), (Fact.IN_FOCUS, frame and frame.in_focus))

    def _active_intent(self, service: str) -> str:
        return self._scene.memory[service].active_intent if service in self._scene.memory else ""

    def _acts_on(self, service: str, slot: str) -> list[Act]:
        return [act for act in self._scene.acts if act.slot == slot and act.service == service and act.about_slot]

    def _add_service(self, sheet: Sheet, name: str, *, with_intents: bool) -> None:
        if name in sheet.services:
            return
        scene, reader, facts = self._scene, self._reader, self._standing(name)
        service = scene.history.schema[name]
        at = sheet.add(Position(Kind.SERVICE, facts, reader.name(name), reader.text(service.description).tokens))
        sheet.services[name] = at
        if not with_intents:
            return
        offered = [
            value for act in scene.acts if act.about_intent and act.service in (name, "") for value in act.values
        ]
        for intent in service.intents:
            own = _bits(
                (Fact.HELD, intent.name == self._active_intent(name)),
                (Fact.OFFERED, intent.name in offered),
                (Fact.FOR_TRANSACTION, intent.is_transactional),
            )
            words = (
                reader.name(name if intent.name == NO_INTENT else intent.name),
                reader.text(intent.description).tokens,
            )
            sheet.add(Position(Kind.INTENT, facts | own, *words, parents=(at,), label=intent.name))
        sheet.intents[name] = range(at + 1, len(sheet.positions))

    def _add_slot(self, sheet: Sheet, service: Service, slot: Slot) -> int:
        reader, frame = self._reader, self._scene.memory.frame(service.name)
        held, offer = frame.value(slot.name), frame.offers.get(slot.name)
        facts = self._standing(service.name) | _schema_facts(service, slot.name, self._active_intent(service.name))
        if held:
            facts |= _bits(
                (Fact.HELD, True),
                (Fact.HELD_DONTCARE, held == DONTCARE),
                (Fact.SAID, plain(held) in self._said),
                (Fact.SYSTEM_SAID, plain(held) in self._system_said),
            )
        if offer:
            facts |= _bits(
                (Fact.OFFERED, True),
                (Fact.OFFER_DIFFERS, plain(offer.value) != plain(held or "")),
                (Fact.OFFER_FRESH, offer.turn >= self._scene.now - 1),
                (Fact.OFFER_RECENT, 1 < self._scene.now - offer.turn <= 3),
                (Fact.OFFER_SAID, plain(offer.value) in self._said),
            )
        takers = [
            (at, slot.name in intent.required_slots)
            for at, intent in zip(sheet.intents.get(service.name, ()), service.intents, strict=False)
            if slot.name in intent.required_slots or slot.name in intent.optional_slots
        ]
        parents, required = zip((sheet.services[service.name], False), *takers[: MAX_PARENTS - 1], strict=True)
        position = Position(
            Kind.SLOT,
            facts,
            name=reader.name(slot.name),
            description=reader.text(slot.description).tokens,
            held=reader.text(held or (offer.value if offer else "")).tokens,
            acts=[token for act in self._acts_on(service.name, slot.name) for token in reader.name(act.act)],
            parents=parents,
            required=required,
            owner=(service.name, slot.name),
        )
        sheet.slots[position.owner] = sheet.add(position)
        return sheet.slots[position.owner]

    def _add_values(self, sheet: Sheet, service: Service, slot: Slot, parent: int) -> None:
        scene, index = self._scene, _index(service, slot.name)
        frame: Frame = scene.memory.frame(service.name)
        by_user, by_system = index.overlaps(self._text), index.overlaps(scene.system_text)
        offer = frame.offers.get(slot.name)
        in_acts = [value for act in self._acts_on(service.name, slot.name) for value in act.values]
        elsewhere = {
            plain(values[0])
            for name, other in scene.memory.items()
            for other_slot, values in other.slot_values.items()
            if (name, other_slot) != (service.name, slot.name)
        }

        def likeness(value: str) -> tuple[float, int, str]:
            return max(by_user.get(value, 0), by_system.get(value, 0), value in in_acts), len(value), value

        values: Sequence[str] = slot.possible_values
        if not slot.is_categorical:
            alike = (value for value in by_user | by_system if likeness(value)[0] >= SUGGESTED)
            values = sorted(alike, key=likeness)[-MAX_SUGGESTIONS:]
        elif len(values) > MAX_VALUES:
            values = sorted(values, key=likeness)[-MAX_VALUES:]
        for value in values:
            facts = self._standing(service.name) | _bits(
                (Fact.CATEGORICAL, slot.is_categorical),
                (Fact.HELD, value == frame.value(slot.name)),
                (Fact.HELD_ELSEWHERE, plain(value) in elsewhere),
                (Fact.OFFERED, offer and offer.value == value),
                (Fact.SAID, plain(value) in self._said),
                (Fact.NEARLY_SAID, by_user.get(value, 0) >= NEAR),
                (Fact.SYSTEM_SAID, plain(value) in self._system_said or value in in_acts),
                (Fact.SYSTEM_NEARLY_SAID, by_system.get(value, 0) >= NEAR),
            )
            text = self._reader.text(value)
            words, first = (text.tokens, self._reader.name(slot.name)), text.cut(0, 0) if text.tokens else ""
            sheet.add(Position(Kind.VALUE, facts, *words, parents=(parent,), stem=stem(first), label=value))
