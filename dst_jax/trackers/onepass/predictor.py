"""The part of the one-pass tracker that needs no JAX: features, labels and decoding, around a network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from tokenizers import Tokenizer

from dst_jax.core.caching import weak_cache
from dst_jax.core.dialogue import State, Turn
from dst_jax.core.schema import NO_INTENT, Intent, Schema, Service
from dst_jax.networks.configs import EncoderConfig, Weights
from dst_jax.networks.packing import STREAM, Example, Outputs
from dst_jax.trackers.base import History, Tracker, refuse_lists
from dst_jax.trackers.onepass import passes
from dst_jax.trackers.onepass.context import TurnContext
from dst_jax.trackers.onepass.features import Featurizer
from dst_jax.trackers.onepass.inputs import EncoderInput
from dst_jax.trackers.onepass.labels import ExampleBuilder
from dst_jax.trackers.onepass.options import OnePassOptions
from dst_jax.trackers.onepass.pooled_features import PooledFeaturizer
from dst_jax.trackers.onepass.sentence_features import SentenceFeaturizer, window_size
from dst_jax.values.retrieval import Retriever
from dst_jax.values.spans import SpanTokenizer

EMBEDDING = "backbone.embedding"


class Predictor(Tracker):
    """A subclass runs the network, in JAX or as an export."""

    streams: ClassVar[tuple[str, ...]] = (STREAM,)
    reads_schema = True

    def __init__(self, options: OnePassOptions, architecture: EncoderConfig, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.counts: Counter[str] = Counter()
        self._tokenizer = SpanTokenizer(tokenizer)
        self._retrieval: tuple[Any, Retriever | None] = None, None  # of the last embedding that was used

    def encode(self, weights: Weights, sequences: Sequence[EncoderInput]) -> list[Outputs]:
        """The network's outputs at each position of each input."""
        raise NotImplementedError

    def check_schema(self, schema: Schema) -> None:
        if not self.options.sentences:
            refuse_lists(schema, "a one-pass model with pooled descriptions")

    def examples(self, history: History, gold: State, rng: np.random.Generator) -> list[Example]:
        builder = ExampleBuilder(self.options, self._shown(history), gold, rng, self.counts)
        return list(builder.examples(self._tokenizer, self.architecture.positions))

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        featurizer = partial(self._featurizer, retriever=self._retriever(weights[EMBEDDING]))
        encode = partial(self.encode, weights)
        return passes.predict(list(map(self._context, histories)), featurizer, encode, self.options.share_above)

    def rereads(self, turns: Sequence[Turn]) -> int:
        return window_size(turns, self._tokenizer, self.options.window) if self.options.sentences else 0

    def read(self, history: History) -> tuple[TurnContext, list[EncoderInput]]:
        """Of sentence inputs, which are one for each service, only the first service's are built."""
        context = self._context(history)
        services = history.services[: 1 if self.options.sentences else None]
        return context, passes.inputs(self._featurizer(context), services)

    def _context(self, history: History) -> TurnContext:
        return TurnContext.of(self._shown(history), history.previous, with_text=self.options.sentences)

    def _featurizer(self, context: TurnContext, retriever: Retriever | None = None) -> Featurizer:
        shared = context, self._tokenizer, self.architecture.positions, retriever
        if self.options.sentences:
            return SentenceFeaturizer(*shared, window=self.options.window)
        return PooledFeaturizer(*shared)

    def _retriever(self, embedding: Any) -> Retriever | None:
        if self._retrieval[0] is not embedding:
            self._retrieval = embedding, Retriever(np.asarray(embedding), self._tokenizer)
        return self._retrieval[1]

    def _shown(self, history: History) -> History:
        """A pooled model that has learned from SGD fills only slots that some intent takes."""
        if not self.options.imply_intent:
            return history
        services = (service if service.intents else _with_an_intent(service) for service in history.schema.values())
        return replace(history, schema=Schema.of(services))


@weak_cache
def _with_an_intent(service: Service) -> Service:
    """The implied intent has the name that the service's states already give as active."""
    implied = Intent(NO_INTENT, service.description, required_slots=tuple(slot.name for slot in service.slots))
    return Service(service.name, service.slots, service.description, (implied,), service.unlabelled)
