"""Turns the network's outputs for a turn's sheets into the next state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dst_jax.dialogue import Evidence, Frame, Offer, State
from dst_jax.networks.inference import Outputs
from dst_jax.schema import DONTCARE, NO_INTENT
from dst_jax.trackers.onepass.codes import Choice, Source
from dst_jax.trackers.onepass.scene import Scene
from dst_jax.trackers.onepass.sheet import Asked, Sheet

NEGLIGIBLE = 1e-4  # a probability; masked choices fall below it


class Way(NamedTuple):
    """A choice, and the value that it gives."""

    value: str | None
    choice: Choice
    probability: float


Update = tuple[Sheet, Asked, list[Way]]


def decide(scene: Scene, sheets: Sequence[Sheet], outputs: Sequence[Outputs], share_above: float | None) -> State:
    concerned = _concerned(scene, sheets[0], outputs[0])
    state = State({name: _copy(frame) for name, frame in scene.memory.items()})
    for name in concerned:
        frame = state.setdefault(name, Frame())
        at, intents = sheets[0].services[name], sheets[0].intents[name]
        best = at + int(outputs[0]["intent"][at : intents.stop].argmax())
        frame.active_intent, frame.in_focus = sheets[0].positions[best].label or NO_INTENT, True
    updates = []
    for sheet, output in zip(sheets, outputs, strict=True):
        for asked in sheet.asked:
            name, slot = asked.service.name, asked.slot.name
            if scene.readings:
                ways = _ways(sheet, asked, output, "offer")
                read = _likeliest(way._replace(value=None) if way.choice.source == Source.KEEP else way for way in ways)
                if read and read.value and (name in concerned or name in scene.listening):
                    state[name].offers[slot] = Offer(read.value, scene.readings[0][0])
            if name in concerned:
                state[name].requested_slots += (slot,) * int(output["requested"][asked.position] > 0)
                if asked.service.is_settable(slot):
                    updates.append((sheet, asked, _ways(sheet, asked, output, "update")))
    _update(state, scene, updates, share_above)
    return state


def _copy(frame: Frame) -> Frame:
    return Frame(dict(frame.slot_values), frame.active_intent, evidence=dict(frame.evidence), offers=dict(frame.offers))


def _concerned(scene: Scene, sheet: Sheet, output: Outputs) -> Sequence[str]:
    """The services that the turn names; otherwise the likeliest, and any other that is more likely than not."""
    services = scene.history.services
    if scene.history.turns[-1].services is not None:
        return services
    logits = {name: output["concerned"][sheet.services[name]] for name in services}
    highest = max(logits.values())
    return [name for name in services if logits[name] > 0 or logits[name] == highest]


def _update(state: State, scene: Scene, updates: list[Update], share_above: float | None) -> None:
    """Slots choose without seeing each other, so when two of a service want the same words, the surer gets them."""

    def rank(update: Update) -> tuple[float, str]:
        _, asked, ways = update
        return -getattr(_likeliest(ways), "probability", 0), asked.slot.name

    taken: dict[str, set[object]] = defaultdict(set)
    for sheet, asked, ways in sorted(updates, key=rank):
        frame, slot, used = state[asked.service.name], asked.slot.name, taken[asked.service.name]
        best = _likeliest(ways)
        if best and (share_above is None or best.probability < share_above):
            best = _likeliest(way for way in ways if not _claim(sheet, asked, way.choice, used) & used)
        if best and best.value is None:
            frame.slot_values.pop(slot, None)
            frame.evidence.pop(slot, None)
        elif best and best.value and best.value.casefold() != (frame.value(slot) or "").casefold():
            frame.slot_values[slot] = (best.value,)
            frame.evidence[slot] = _evidence(scene, sheet, asked, best)
            used |= _claim(sheet, asked, best.choice, used)


def _claim(sheet: Sheet, asked: Asked, choice: Choice, used: set[object]) -> set[object]:
    """The tokens of the context, or the other slot, that a choice takes its value from."""
    target = asked.position + choice.offset
    if choice.source == Source.SPAN:
        return set(range(target, target + choice.extent + 1))
    if choice.source == Source.VALUE:
        mentions = sheet.mentions(target)
        return set(([at for at in mentions if at not in used] or mentions)[:1])
    return {sheet.positions[target].owner} if choice.source in (Source.COPY, Source.COPY_OFFER) else set()


def _likeliest(ways: Iterable[Way]) -> Way | None:
    """Choices that give the same value pool their probability, as they do in the loss."""
    pooled: dict[str | None, Way] = {}
    for way in ways:
        key = way.value and way.value.casefold()
        first = pooled.get(key)
        pooled[key] = first._replace(probability=first.probability + way.probability) if first else way
    return max(pooled.values(), key=lambda way: way.probability, default=None)


def _ways(sheet: Sheet, asked: Asked, output: Outputs, head: str) -> list[Way]:
    """Likeliest first, without any that would give a categorical slot a value outside its list."""
    slot, ways = asked.slot, []
    choices = map(Choice._make, output[head][asked.position].tolist())
    for choice, probability in zip(choices, output[f"{head}_probability"][asked.position].tolist(), strict=True):
        if probability > NEGLIGIBLE:
            value = sheet.outcome(asked, choice)
            value = value and slot.spell(value)
            if not slot.is_categorical or value in (None, DONTCARE, *slot.possible_values):
                ways.append(Way(value, choice, probability))
    return ways


def _evidence(scene: Scene, sheet: Sheet, asked: Asked, way: Way) -> Evidence:
    target, confidence = asked.position + way.choice.offset, round(min(way.probability, 1.0), 3)
    service, slot = owner = sheet.positions[target].owner
    match way.choice.source:
        case Source.SPAN:
            utterance = sheet.utterance_at(target)
            return Evidence(confidence, utterance.turn, utterance.speaker)
        case Source.OFFER | Source.COPY_OFFER:
            turn = scene.memory[service].offers[slot].turn
            return Evidence(confidence, turn, "system", owner if way.choice.offset else None)
        case Source.COPY:
            origin = scene.memory[service].evidence.get(slot, Evidence(confidence, scene.now, "user"))
            return replace(origin, confidence=confidence, carried_from=owner)
    return Evidence(confidence, scene.now, "user")
