"""Joins the seq2seq tracker's features, labels, model and decoding."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from jaxtyping import Array
from tokenizers import Tokenizer

from dst_jax.core.dialogue import State, Turn
from dst_jax.networks.beam_search import Rules
from dst_jax.networks.configs import EncoderDecoderConfig, Weights
from dst_jax.networks.decoding import Request
from dst_jax.networks.generation import Generator
from dst_jax.networks.layers import Mode
from dst_jax.networks.packing import Example, Streams
from dst_jax.networks.weights import NetworkDef
from dst_jax.trackers.base import History, Tracker
from dst_jax.trackers.seq2seq import model
from dst_jax.trackers.seq2seq.decoding import next_state
from dst_jax.trackers.seq2seq.features import Context, Featurizer, Seq2SeqOptions
from dst_jax.trackers.seq2seq.labels import target_tokens


class Seq2Seq(Tracker):
    """The seq2seq tracker. If a dialogue is too long, its oldest turns are dropped but their state is kept."""

    streams: ClassVar[tuple[str, ...]] = ("inputs", "targets")
    matrices = r"backbone\.(.*\.kernel|embedding)"  # the embedding may also be the output layer
    remembers_offers = False

    def __init__(self, options: Seq2SeqOptions, architecture: EncoderDecoderConfig, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.network_def = NetworkDef(partial(model.Network, architecture))
        self.counts: Counter[str] = Counter()
        self.reads_schema = options.describe_schema
        self._featurizer = Featurizer(options, tokenizer)
        self.rules = Rules(options.beams, options.max_target_tokens, options.label_smoothing)
        self._generate = Generator(lambda weights: self.network_def.bind(weights).backbone, self.rules)

    def examples(self, history: History, gold: State, rng: np.random.Generator) -> list[Example]:
        return [example for pair in self.pairs(history, gold) for example in self.paired(*pair)]

    def pairs(self, history: History, gold: State) -> list[tuple[list[int], list[int]]]:
        """The (input, target) token pairs for a turn."""
        return [(context.tokens, self.target(context, gold)) for context in self.read(history)]

    def paired(self, inputs: Sequence[int], targets: Sequence[int]) -> list[Example]:
        """The example for these targets, or none if they are too long."""
        if len(targets) > self.options.max_target_tokens:
            self.counts["targets too long to train on"] += 1
            return []
        streams = zip(self.streams, (inputs, targets), strict=True)
        return [Example({name: {"tokens": np.array(tokens, np.int32)} for name, tokens in streams})]

    def loss(self, weights: Weights, batch: Streams, mode: Mode) -> tuple[Array, Array]:
        return model.loss(self.network_def.bind(weights), batch, mode, self.options.label_smoothing)

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        asked = [(history, self.read(history)) for history in histories]
        requests = [self._request(history, context) for history, contexts in asked for context in contexts]
        outputs = iter(self._generate(weights, requests))
        return [self.state(history, contexts, [next(outputs) for _ in contexts]) for history, contexts in asked]

    def rereads(self, turns: Sequence[Turn]) -> int:
        return self._featurizer.rereads(turns)

    def warm_up(self, weights: Weights, history: History) -> None:
        self._generate.warm_up(weights, self.options.max_input_tokens)

    def read(self, history: History) -> list[Context]:
        return self._featurizer(history)

    def target(self, context: Context, state: State) -> list[int]:
        return target_tokens(self._featurizer, context, state)

    def state(self, history: History, contexts: Sequence[Context], outputs: Sequence[Sequence[int]]) -> State:
        return next_state(self._featurizer, history, contexts, outputs, self.counts)

    def _request(self, history: History, context: Context) -> Request:
        """Adds draft sources for speculative decoding: the last state, the schema's names and the newest turns."""
        newest = self._featurizer.window(history.turns[-2:], self.options.max_input_tokens)[::-1]
        names = map(self._featurizer.names, context.schema.values())
        return Request(context.tokens, [self.target(context, history.previous), *names, *newest])
