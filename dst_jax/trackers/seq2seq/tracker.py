"""Writes a state as the decoder's target, and reads the decoder's output as a state."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array
from msgspec.structs import replace
from tokenizers import Tokenizer

from dst_jax.dialogue import State, Turn
from dst_jax.networks.beam_search import Rules
from dst_jax.networks.decoding import Generator, Request
from dst_jax.networks.encoder_decoder import END, EncoderDecoder, EncoderDecoderShape
from dst_jax.networks.layers import Mode
from dst_jax.networks.pegasus import Pegasus, PegasusShape
from dst_jax.networks.t5 import T5, T5Shape
from dst_jax.networks.weights import Blueprint, Weights
from dst_jax.packing import Example, Streams
from dst_jax.trackers.base import History
from dst_jax.trackers.seq2seq.contexts import Context, Contexts, Seq2SeqOptions

BACKBONES: dict[type[EncoderDecoderShape], Any] = {T5Shape: T5, PegasusShape: Pegasus}


class Network(nnx.Module):
    def __init__(self, architecture: EncoderDecoderShape, rngs: nnx.Rngs) -> None:
        self.backbone: EncoderDecoder = BACKBONES[type(architecture)](architecture, rngs)


class Seq2Seq:
    """A dialogue too long for the input loses its oldest turns, and the state reached in them is kept."""

    streams: ClassVar[tuple[str, ...]] = ("inputs", "targets")

    def __init__(self, options: Seq2SeqOptions, architecture: EncoderDecoderShape, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.blueprint = Blueprint(partial(Network, architecture))
        self.counts: Counter[str] = Counter()
        self.reads_schema = options.describe_schema
        self._contexts = Contexts(options, tokenizer)
        self.rules = Rules(options.beams, options.max_target_tokens, options.label_smoothing)
        self._generate = Generator(lambda weights: self.blueprint.bind(weights).backbone, self.rules)

    def examples(self, history: History, labels: Sequence[State], rng: np.random.Generator) -> list[Example]:
        pairs = ((context.tokens, self.target(context, labels[0])) for context in self.read(history))
        return [example for pair in pairs for example in self.paired(*pair)]

    def paired(self, inputs: Sequence[int], targets: Sequence[int]) -> list[Example]:
        """The example that teaches these targets, or none if they are too long."""
        if len(targets) > self.options.max_target_tokens:
            self.counts["targets too long to train on"] += 1
            return []
        streams = zip(self.streams, (inputs, targets), strict=True)
        return [Example({name: {"tokens": np.array(tokens, np.int32)} for name, tokens in streams})]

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
        asked = [(history, self.read(history)) for history in histories]
        requests = [self._request(history, context) for history, contexts in asked for context in contexts]
        outputs = iter(self._generate(weights, requests))
        return [self.state(history, contexts, [next(outputs) for _ in contexts]) for history, contexts in asked]

    def rereads(self, turns: Sequence[Turn]) -> int:
        return len(self._contexts.window(turns, self.options.max_input_tokens - 1))

    def warm_up(self, weights: Weights, history: History) -> None:
        self._generate.warm_up(weights, self.options.max_input_tokens)

    def read(self, history: History) -> list[Context]:
        return self._contexts(history)

    def target(self, context: Context, state: State) -> list[int]:
        asked = State({name: frame for name, frame in state.items() if name in context.schema})
        return [
            *self._contexts.tokens(self._contexts.format.write(_since(context.unshown, asked), context.schema)),
            END,
        ]

    def state(self, history: History, contexts: Sequence[Context], outputs: Sequence[Sequence[int]]) -> State:
        """The state that the outputs stand for. A service that no context asks about keeps its frame."""
        asked = {name for context in contexts for name in context.schema}
        state = State({name: frame.carried() for name, frame in history.previous.items() if name not in asked})
        held = [values[0] for frame in history.previous.values() for values in frame.slot_values.values()]
        newest, *older = (turn.text for turn in reversed(history.turns[-self.rereads(history.turns) :]))
        sources = [newest, *held, *older]
        for context, output in zip(contexts, outputs, strict=True):
            written, malformed = self._contexts.format.parse(
                self.tokenizer.decode(list(output)), context.schema, sources
            )
            self.counts["malformed outputs"] += bool(malformed or END not in output)
            state.update(_applied(context.unshown, written))
        return state

    def _request(self, history: History, context: Context) -> Request:
        """An output mostly repeats the last state. The rest is names from the schema and words of the newest turns."""
        newest = self._contexts.window(history.turns[-2:], self.options.max_input_tokens)[::-1]
        names = map(self._contexts.names, context.schema.values())
        return Request(context.tokens, [self.target(context, history.previous), *names, *newest])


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
