"""One live conversation, tracked by the code that evaluation uses."""

from collections.abc import Callable, Sequence

from dst_jax.dialogue import State, Turn
from dst_jax.schema import Schema
from dst_jax.trackers.base import History


class Session:
    def __init__(self, predict: Callable[[Sequence[History]], list[State]], schema: Schema) -> None:
        self._predict, self._schema = predict, schema
        self._turns: list[Turn] = []
        self._states: list[State] = []

    def update(self, text: str, system: str | None = None) -> State:
        """The state after the user's `text`, which answers `system` if that is given. An error changes nothing."""
        turns = [*self._turns, *([Turn("system", system)] if system else []), Turn("user", text)]
        (state,) = self._predict([History(self._schema, turns, self._states, f"Turn {len(turns)}")])
        self._turns, self._states = turns, [*self._states, state]
        return state
