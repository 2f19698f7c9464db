"""Turns the network's outputs for a turn's sheets into the next state."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dst_jax.dialogue import Evidence, Frame, Offer, State
from dst_jax.schema import DONTCARE, NO_INTENT
from dst_jax.trackers.inference import Outputs
from dst_jax.trackers.onepass.codes import Choice, Source
from dst_jax.trackers.onepass.scene import Scene
from dst_jax.trackers.onepass.sheet import Asked, Sheet


def decide(scene: Scene, sheets: Sequence[Sheet], outputs: Sequence[Outputs]) -> State:
    concerned = _concerned(scene, sheets[0], outputs[0])
    state = State({name: _copy(frame) for name, frame in scene.memory.items()})
    for name in concerned:
        frame = state.setdefault(name, Frame())
        at, intents = sheets[0].services[name], sheets[0].intents[name]
        best = at + int(outputs[0]["intent"][at : intents.stop].argmax())
        frame.active_intent, frame.in_focus = sheets[0].positions[best].label or NO_INTENT, True
    for sheet, output in zip(sheets, outputs, strict=True):
        for asked in sheet.asked:
            name, slot = asked.service.name, asked.slot.name
            if scene.readings and (name in concerned or name in scene.listening):
                value, choice, _ = _likeliest(sheet, asked, output, "offer")
                if value and choice.source != Source.KEEP:
                    state[name].offers[slot] = Offer(value, scene.readings[0][0])
            if name in concerned:
                state[name].requested_slots += (slot,) * int(output["requested"][asked.position] > 0)
                if asked.service.is_settable(slot):
                    _update(state[name], scene, sheet, asked, output)
    return state


def _copy(frame: Frame) -> Frame:
    return Frame(dict(frame.slot_values), frame.active_intent, evidence=dict(frame.evidence), offers=dict(frame.offers))


def _concerned(scene: Scene, sheet: Sheet, output: Outputs) -> Sequence[str]:
    """The services that the turn names; otherwise the likeliest, and any other that is more likely than not."""
    services = scene.history.services
    if scene.history.turns[-1].services is not None:
        return services
    logits = {name: output["concerned"][sheet.services[name]] for name in services}
    return [name for name in services if logits[name] > 0 or logits[name] == max(logits.values())]


def _update(frame: Frame, scene: Scene, sheet: Sheet, asked: Asked, output: Outputs) -> None:
    slot = asked.slot.name
    value, choice, confidence = _likeliest(sheet, asked, output, "update")
    if value is None:
        frame.slot_values.pop(slot, None)
        frame.evidence.pop(slot, None)
    elif value.casefold() != (frame.value(slot) or "").casefold():
        frame.slot_values[slot] = (value,)
        frame.evidence[slot] = _evidence(scene, sheet, asked, choice, round(min(confidence, 1.0), 3))


def _likeliest(sheet: Sheet, asked: Asked, output: Outputs, head: str) -> tuple[str | None, Choice, float]:
    """Choices that give the same value pool their probability, as they do in the loss."""
    ways: dict[str | None, list[tuple[str | None, Choice, float]]] = defaultdict(list)
    for value, choice, probability in _ways(sheet, asked, output, head):
        unsaid = head == "offer" and choice.source == Source.KEEP
        ways[None if unsaid else value and value.casefold()].append((value, choice, probability))
    if not ways:
        return sheet.outcome(asked, Choice(Source.KEEP)), Choice(Source.KEEP), 0.0
    best = max(ways.values(), key=lambda same: sum(probability for *_, probability in same))
    return best[0][0], best[0][1], sum(probability for *_, probability in best)


def _ways(sheet: Sheet, asked: Asked, output: Outputs, head: str) -> Iterator[tuple[str | None, Choice, float]]:
    """Likeliest first, without any that would give a categorical slot a value outside its list."""
    slot = asked.slot
    choices, probabilities = (
        output[head][asked.position].tolist(),
        output[f"{head}_probability"][asked.position].tolist(),
    )
    for choice, probability in zip(map(Choice._make, choices), probabilities, strict=True):
        if probability > 1e-4:
            value = sheet.outcome(asked, choice)
            value = value and slot.spell(value)
            if not slot.is_categorical or value in (None, DONTCARE, *slot.possible_values):
                yield value, choice, probability


def _evidence(scene: Scene, sheet: Sheet, asked: Asked, choice: Choice, confidence: float) -> Evidence:
    target = asked.position + choice.offset
    service, slot = owner = sheet.positions[target].owner
    match choice.source:
        case Source.SPAN:
            utterance = sheet.utterance_at(target)
            return Evidence(confidence, utterance.turn, utterance.speaker)
        case Source.OFFER | Source.COPY_OFFER:
            return Evidence(
                confidence, scene.memory[service].offers[slot].turn, "system", owner if choice.offset else None
            )
        case Source.COPY:
            origin = scene.memory[service].evidence.get(slot, Evidence(confidence, scene.now, "user"))
            return replace(origin, confidence=confidence, carried_from=owner)
    return Evidence(confidence, scene.now, "user")
