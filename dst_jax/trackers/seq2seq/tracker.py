"""The full-history tracker."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from msgspec import Meta
from msgspec.structs import replace
from tokenizers import Tokenizer

from dst_jax.bounds import PartShare
from dst_jax.dialogue import State
from dst_jax.networks.decoding import Generator
from dst_jax.networks.layers import Mode
from dst_jax.networks.t5 import END, T5, T5Shape
from dst_jax.networks.weights import Blueprint, Weights
from dst_jax.packing import Example, Streams
from dst_jax.trackers.base import History, Options, TurnTooLongError
from dst_jax.trackers.seq2seq.alphabet import Alphabet
from dst_jax.trackers.seq2seq.states import StateFormat

TAGS = {"user": "user:", "system": "agent:"}


class Seq2SeqOptions(Options, frozen=True, kw_only=True, tag="seq2seq"):
    max_input_tokens: Annotated[int, Meta(ge=8)] = 512
    max_target_tokens: Annotated[int, Meta(ge=2)] = 512
    beams: Annotated[int, Meta(ge=1, le=64)] = 5
    label_smoothing: PartShare = 0.1
    slots_only: bool = False  # the paper's targets, without intents or requested slots


class Network(nnx.Module):
    def __init__(self, architecture: T5Shape, rngs: nnx.Rngs) -> None:
        self.backbone = T5(architecture, rngs)


class Seq2Seq:
    """A dialogue too long for the input loses its oldest turns, and the state reached in them is kept."""

    streams: ClassVar[tuple[str, ...]] = ("inputs", "targets")

    def __init__(self, options: Seq2SeqOptions, architecture: T5Shape, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.blueprint = Blueprint(partial(Network, architecture))
        self.counts: Counter[str] = Counter()
        self._alphabet = Alphabet(tokenizer)
        self._format = StateFormat(self._alphabet, slots_only=options.slots_only)
        self._turn_tokens = lru_cache(maxsize=1 << 17)(
            lambda speaker, text: self._tokens(f"{TAGS[speaker]} {self._alphabet.write(text)}")
        )
        self._generate = Generator(lambda w: self.blueprint.bind(w).backbone, options.beams, options.max_target_tokens)

    def examples(self, history: History, labels: Sequence[State], rng: np.random.Generator) -> list[Example]:
        inputs, before = self.read(history)
        targets = [*self._tokens(self._format.write(_since(before, labels[0]), history.schema)), END]
        if len(targets) > self.options.max_target_tokens:
            self.counts["states too long to train on"] += 1
            return []
        streams = {"inputs": inputs, "targets": targets}
        return [Example({name: {"tokens": np.array(tokens, np.int32)} for name, tokens in streams.items()})]

    def loss(self, weights: Weights, batch: Streams, mode: Mode) -> tuple[Array, Array]:
        inputs, targets = jax.tree.map(jnp.asarray, (batch["inputs"], batch["targets"]))
        network = self.blueprint.bind(weights).backbone
        logits = network(inputs["tokens"], inputs["segments"], targets["tokens"], targets["segments"], mode)
        chosen = jnp.take_along_axis(logits, targets["tokens"][..., None], axis=-1)[..., 0]
        smoothing = self.options.label_smoothing
        losses = jax.nn.logsumexp(logits, axis=-1) - (1 - smoothing) * chosen - smoothing * logits.mean(axis=-1)
        real = targets["segments"] > 0
        return jnp.where(real, losses, 0).sum(), real.sum()

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        inputs = [self.read(history)[0] for history in histories]
        expected = [len(self._tokens(self._format.write(h.previous, h.schema))) for h in histories]
        outputs = self._generate(weights, inputs, expected)
        return [self.state(history, output) for history, output in zip(histories, outputs, strict=True)]

    def read(self, history: History) -> tuple[list[int], State]:
        """The newest turns that fit, as tokens, and the state before them."""
        tokens, cut = [END], len(history.turns)
        for turn in reversed(history.turns):
            more = self._turn_tokens(turn.speaker, turn.text)
            if len(more) + len(tokens) > self.options.max_input_tokens:
                if cut == len(history.turns):
                    raise TurnTooLongError(history, len(more) + 1, self.options.max_input_tokens)
                break
            tokens, cut = more + tokens, cut - 1
        unread = len(history.states) + 1 - sum(turn.speaker == "user" for turn in history.turns[cut:])
        return tokens, history.states[unread - 1] if unread else State()

    def state(self, history: History, output: Sequence[int]) -> State:
        """The state that a decoded output stands for."""
        text = self.tokenizer.decode(list(output))
        state, malformed = self._format.parse(text, history.schema, [turn.text for turn in reversed(history.turns)])
        self.counts["malformed outputs"] += bool(malformed or END not in output)
        return _applied(self.read(history)[1], state)

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids


def _since(before: State, state: State) -> State:
    """The state without the values that it already had `before`, and with the slots that it has lost as cleared."""
    changes = State()
    for name in before | state:
        old, frame = before.frame(name), state.frame(name)
        slots: dict[str, tuple[str, ...]] = dict.fromkeys(old.slot_values, ()) | frame.slot_values
        changes[name] = replace(
            frame, slot_values={s: values for s, values in slots.items() if old.value(s) not in values}
        )
    return changes


def _applied(before: State, changes: State) -> State:
    state = State()
    for name in before | changes:
        frame = changes.frame(name)
        slots = before.frame(name).slot_values | frame.slot_values
        state[name] = replace(frame, slot_values={slot: values for slot, values in slots.items() if values})
    return state
