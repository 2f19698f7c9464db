"""The protocol between a tracker and the code that trains it or runs it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from msgspec import Struct
from tokenizers import Tokenizer

from dst_jax.core.dialogue import Dialogue, State, Turn
from dst_jax.core.errors import UserError
from dst_jax.core.schema import Schema
from dst_jax.data.gazetteer import Entry
from dst_jax.networks.configs import Weights
from dst_jax.networks.packing import Example, Streams

if TYPE_CHECKING:
    from jaxtyping import Array
    from onnx import ModelProto

    from dst_jax.networks.layers import Mode
    from dst_jax.networks.weights import NetworkDef

UNREACHABLE = "updates skipped, their value being out of reach"  # a key of `Tracker.counts`


@dataclass(frozen=True)
class History:
    """A tracker's input at a user turn. Its turns carry no labels."""

    schema: Schema  # the services available in this dialogue
    turns: Sequence[Turn]  # the last is the user's
    states: Sequence[State]  # after each earlier user turn: gold in training, otherwise the tracker's own
    place: str = ""
    first: int = 0  # the dialogue index of `turns[0]`; above 0 once a session has dropped old turns
    gazetteer: Callable[[str], Sequence[Entry]] | None = None  # in training, finds other dialogues' values in a text

    @classmethod
    def of(cls, dialogue: Dialogue, schema: Schema, end: int, states: Sequence[State]) -> "History":
        """The history up to turn `end` of an unlabelled dialogue."""
        offered = Schema.of(schema[name] for name in dialogue.services) if dialogue.services else schema
        return cls(offered, dialogue.turns[: end + 1], states, f"{dialogue.place}, turn {end + 1}")

    @property
    def previous(self) -> State:
        return self.states[-1] if self.states else State()

    @property
    def services(self) -> Sequence[str]:
        """The services that this turn names, or all services if it names none."""
        named = self.turns[-1].services
        return list(self.schema) if named is None else named

    def since_last_state(self) -> Iterator[tuple[int, Turn]]:
        """The system turns that the user is answering, newest first, with their indices and any blank turns."""
        for index in reversed(range(len(self.turns) - 1)):
            if self.turns[index].is_answer:
                return
            yield self.first + index, self.turns[index]


class TurnTooLongError(UserError):
    def __init__(self, history: History, length: int, limit: int) -> None:
        super().__init__(
            f"{history.place}: the utterance has {length} tokens, and this tracker reads {limit}. "
            "Split it into shorter turns."
        )


def refuse_lists(schema: Schema, tracker: str) -> None:
    for service, slot in ((name, slot.name) for name in schema for slot in schema[name].slots if slot.is_list):
        raise UserError(
            f"The slot {slot!r} of {service} is a list, which {tracker} cannot track. "
            "Use the `general` model, adapt it with onepass_adapt, or train a seq2seq model."
        )


class Options(Struct, frozen=True, kw_only=True, tag_field="kind", forbid_unknown_fields=True):
    """A tracker's settings, which are stored with its model."""


class Tracker(Protocol):
    """A tracker's features, loss and decoding. The pretrained part of its network must be named `backbone`."""

    matrices: ClassVar[str] = r"backbone\..*\.kernel"  # the weights that tracking in bfloat16 rounds
    streams: ClassVar[tuple[str, ...]]  # stream names of its examples; the first sets the row length
    reads_schema: bool  # otherwise it knows only the slots that it was trained on
    remembers_offers: ClassVar[bool] = True  # whether its states record the system's offers
    options: Any
    architecture: Any
    tokenizer: Tokenizer
    network_def: "NetworkDef[Any]"
    counts: Counter[str]  # counts of skipped or repaired examples and outputs

    def check_schema(self, schema: Schema) -> None:
        """Raises UserError if the tracker does not support this schema."""
        return

    def examples(self, history: History, gold: State, rng: np.random.Generator) -> list[Example]:
        """The training examples of one user turn, whose state is `gold`."""

    def loss(self, weights: Weights, batch: Streams, mode: "Mode") -> tuple["Array", "Array"]:
        """The summed loss of a packed batch, and the count to divide it by."""

    def read(self, history: History) -> object:
        """Builds the network's input for a turn. Raises TurnTooLongError if the utterance does not fit."""

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        """The state after each history's last turn."""

    def rereads(self, turns: Sequence[Turn]) -> int:
        """How many of the newest of these already tracked turns a later input may include."""

    def warm_up(self, weights: Weights, history: History) -> None:
        """Compiles every shape that `predict` can need. Any history will do."""

    def export(self, weights: Weights, histories: Sequence[History], *, int8: bool) -> tuple["ModelProto", Weights]:
        """The network as an ONNX graph, and the weights that it takes as inputs. `histories` are typical turns."""
        raise UserError(
            f"Only a one-pass model can be exported, and this is a {self.options.__struct_config__.tag} one. "
            "Serve it as it is, or train a onepass recipe."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles only the constructor arguments, so each input pipeline worker starts with empty caches."""
        return type(self), (self.options, self.architecture, self.tokenizer)
