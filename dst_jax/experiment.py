"""Joins a corpus, a tracker and the training loop into a run."""

import hashlib
import math
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import msgspec

from dst_jax import trackers
from dst_jax.bounds import Amount, Count, Positive
from dst_jax.corpora import Split, open_corpus
from dst_jax.evaluation import Condition, predict
from dst_jax.feeding import Batching, Data
from dst_jax.model import Model, load, model_folder
from dst_jax.networks import pretrained
from dst_jax.networks.layers import Shape
from dst_jax.networks.weights import Weights
from dst_jax.progress import say
from dst_jax.results import fingerprint, score_split
from dst_jax.scoring import ALL, JOINT_GOAL
from dst_jax.trackers.base import Options, Tracker
from dst_jax.trackers.tracking import check_lengths
from dst_jax.training import loop, run_folder
from dst_jax.training.steps import Devices, Learning, Stepper

LIBRARIES = ("dst-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "tokenizers")


@dataclass(frozen=True)
class Experiment:
    tracker: Options
    init: str  # a Hugging Face name or folder, or a trained model
    data: Data
    architecture: Shape | None = None  # if given, weights start at random and `init` supplies only the tokenizer
    steps: Positive | None = None
    epochs: Amount = 1.0  # used when `steps` is None
    seed: Count = 0
    batching: Batching = field(default_factory=Batching)
    learning: Learning = field(default_factory=Learning)
    devices: Devices = field(default_factory=Devices)
    periods: loop.Periods = field(default_factory=loop.Periods)

    def run(self, folder: Path, config: str = "") -> None:
        """Trains in `folder`, or resumes there. `config` is kept with the run, to say how it was made."""
        run_folder.refuse_other_files(folder)
        corpus = open_corpus(self.data.corpus, self.data.variant)
        train = list(self.data.train_splits(corpus))
        dev = self.data.dev_split(corpus)
        tracker, given = self._initial_tracker()
        if dev:
            check_lengths(tracker, dev.dialogues, dev.schema)
        batches = self.batching.batches(tracker, train, self.seed)
        accumulate = self.learning.accumulate
        steps = self.steps or max(1, math.ceil(self.epochs * batches.per_epoch / accumulate))
        weights = tracker.blueprint.initialise(self.seed, given)
        identity = self._identity(tracker, given, train, dev)
        stepper = Stepper(
            tracker.loss, weights, tracker.blueprint.axes, self.learning, self.devices, steps=steps, seed=self.seed
        )
        del weights, given

        def evaluate(weights: Weights) -> dict[str, float]:
            assert dev
            figures = score_split(dev, predict(Model(tracker, weights, dev.schema), dev, Condition())).groups[ALL]
            return {JOINT_GOAL: figures[JOINT_GOAL]} | figures

        selection = loop.Selection(
            evaluate if dev else None, lambda weights: Model(tracker, weights, train[0].schema).save(folder / "model")
        )
        versions = {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}
        with run_folder.claim(folder, identity, versions):
            say(f"Training on {corpus.name}: {steps} steps, {jax.device_count()} {jax.default_backend()} device(s).")
            loop.train(
                folder, stepper, batches, selection, self.periods, steps=steps, accumulate=accumulate, config=config
            )
        for what, count in (+tracker.counts).items():
            say(f"{what}: {count}")

    def _initial_tracker(self) -> tuple[Tracker, Weights]:
        if model_folder(self.init):
            model = load(self.init)
            alike = type(model.tracker.options) is type(self.tracker)
            given = {name: weight for name, weight in model.weights.items() if alike or name.startswith("backbone.")}
            return trackers.build(self.tracker, model.tracker.architecture, model.tracker.tokenizer), given
        architecture = self.architecture or pretrained.load_architecture(self.init)
        tracker = trackers.build(self.tracker, architecture, pretrained.load_tokenizer(self.init))
        if self.architecture:
            return tracker, {}
        given = {f"backbone.{name}": weight for name, weight in pretrained.load_weights(self.init).items()}
        tracker.blueprint.check(given, self.init, prefix="backbone.")
        return tracker, given

    def _identity(self, tracker: Tracker, given: Weights, train: list[Split], dev: Split | None) -> dict[str, Any]:
        """The number of steps is left out, so that a run can be extended."""
        digest = hashlib.sha256()
        for name in sorted(given):
            digest.update(given[name].tobytes())
        return {
            "tracker": self.tracker,
            "architecture": tracker.architecture,
            "initial weights": digest.hexdigest()[:12],
            "train data": [fingerprint(split) for split in train],
            "dev data": dev and fingerprint(dev),
            "seed": self.seed,
            "batching": self.batching,
            "learning": msgspec.to_builtins(self.learning),
        }
