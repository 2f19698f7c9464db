"""Joins the one-pass tracker's parts behind the tracker protocol."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from tokenizers import Tokenizer

from dst_jax.dialogue import State, Turn
from dst_jax.networks.bert import BertShape
from dst_jax.networks.inference import STREAM, Features, Runner
from dst_jax.networks.layers import Mode
from dst_jax.networks.weights import Blueprint, Weights
from dst_jax.packing import Example, Streams
from dst_jax.schema import NO_INTENT, Intent, Schema, Service
from dst_jax.trackers.base import History
from dst_jax.trackers.onepass import network
from dst_jax.trackers.onepass.deciding import decide
from dst_jax.trackers.onepass.drafting import MAX_ASKED, Drafter
from dst_jax.trackers.onepass.scene import Scene
from dst_jax.trackers.onepass.sheet import Sheet
from dst_jax.trackers.onepass.teaching import MAX_RIGHT, Lesson, OnePassOptions
from dst_jax.trackers.spans import Reader


class OnePass:
    streams: ClassVar[tuple[str, ...]] = (STREAM,)
    reads_schema = True

    def __init__(self, options: OnePassOptions, architecture: BertShape, tokenizer: Tokenizer) -> None:
        self.options, self.architecture, self.tokenizer = options, architecture, tokenizer
        self.blueprint = Blueprint(partial(network.Network, architecture))
        self.counts: Counter[str] = Counter()
        self._reader = Reader(tokenizer)
        self._run = Runner(self._outputs)

    def examples(self, history: History, labels: Sequence[State], rng: np.random.Generator) -> list[Example]:
        lesson = Lesson(self.options, self._shown(history), labels, rng, self.counts)
        return list(lesson.examples(self._reader, self.architecture.positions))

    def loss(self, weights: Weights, batch: Streams, mode: Mode) -> tuple[Array, Array]:
        features = jax.tree.map(jnp.asarray, batch[STREAM])
        return network.loss(self.blueprint.bind(weights)(features, mode), features)

    def predict(self, weights: Weights, histories: Sequence[History]) -> list[State]:
        readings = [self.read(history) for history in histories]
        examples = [Example({STREAM: sheet.features()}) for _, sheets in readings for sheet in sheets]
        outputs = iter(self._run(weights, examples))
        share_above = self.options.share_above
        return [decide(scene, sheets, [next(outputs) for _ in sheets], share_above) for scene, sheets in readings]

    def rereads(self, turns: Sequence[Turn]) -> int:
        return 0

    def warm_up(self, weights: Weights, history: History) -> None:
        example = Example({STREAM: self.read(history)[1][0].features()})
        self._run.warm_up(weights, example, self.architecture.positions + 3 * MAX_ASKED)

    def read(self, history: History) -> tuple[Scene, list[Sheet]]:
        scene = Scene.of(self._shown(history), history.previous)
        return scene, self.sheets(scene)

    def sheets(self, scene: Scene) -> list[Sheet]:
        schema, services = scene.history.schema, scene.history.services
        names = dict.fromkeys([*services, *scene.listening])
        questions = [(schema[name], slot) for name in names for slot in schema[name].slots]
        return list(Drafter(scene, self._reader, self.architecture.positions).sheets(questions, services))

    def _shown(self, history: History) -> History:
        """A model that has learned from SGD fills only slots that some intent takes."""
        if not self.options.imply_intent:
            return history
        return replace(history, schema=Schema.of(map(_with_an_intent, history.schema.values())))

    def _outputs(self, weights: Weights, features: Features) -> Features:
        logits = self.blueprint.bind(weights)(features, Mode())
        outputs = {"concerned": logits.concerned, "intent": logits.intent, "requested": logits.requested}
        for head, pointed in (("update", logits.update), ("offer", logits.offer)):
            outputs[head], outputs[f"{head}_probability"] = pointed.best(MAX_RIGHT)
        return outputs


@lru_cache(maxsize=1 << 10)
def _with_an_intent(service: Service) -> Service:
    """The implied intent has the name that the service's states already give as active."""
    implied = Intent(NO_INTENT, service.description, required_slots=tuple(slot.name for slot in service.slots))
    return service if service.intents else Service(service.name, service.slots, service.description, (implied,))
