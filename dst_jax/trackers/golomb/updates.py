"""Which gold values count as a turn's state update."""

from dst_jax.dialogue import Frame
from dst_jax.schema import DONTCARE, Slot
from dst_jax.trackers.base import History


def update(history: History, service: str, slot: Slot, gold: Frame) -> tuple[str, ...]:
    """The slot's gold values if a faultless GOLOMB would not hold one of them yet; otherwise nothing.

    That is so when the value has just changed. It is also so while a free-form value has never stood in a turn's
    two utterances: it is then learned when it next does, typically as the system confirms it.
    """
    values = gold.slot_values.get(slot.name, ())
    ends = [index for index, turn in enumerate(history.turns[:-1]) if turn.speaker == "user"] if values else []
    for end, state in zip(reversed(ends), reversed(history.states), strict=False):
        earlier = state.frame(service).slot_values.get(slot.name, ())
        if not set(earlier) & set(values):
            break
        if slot.is_categorical or DONTCARE in earlier:
            return ()
        turn = history.turns[end]
        context = " ".join(each.text for each in history.turns[max(end - 1, 0) : end + 1]).casefold()
        if (turn.services is None or service in turn.services) and any(v.casefold() in context for v in earlier):
            return ()
    return values
