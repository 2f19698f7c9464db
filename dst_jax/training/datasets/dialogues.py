"""Training on a corpus of dialogues, or on a mixture of corpora."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dst_jax.core.bounds import Count, Positive, SomeShare
from dst_jax.core.dialogue import Dialogue, State
from dst_jax.core.errors import UserError, suggest
from dst_jax.core.schema import Schema
from dst_jax.data import Corpus, Split, open_corpus
from dst_jax.data.augmentation import Augmentation, Augmenter
from dst_jax.data.gazetteer import Gazetteer
from dst_jax.data.mixtures import weighted, with_unlabelled, without_services
from dst_jax.data.provenance import source_of
from dst_jax.data.spoken_labels import with_spoken_labels
from dst_jax.data.subsets import in_domain, sampled, without_domain
from dst_jax.networks.configs import Weights
from dst_jax.networks.packing import Example
from dst_jax.runtime.evaluation import Condition, predict
from dst_jax.runtime.model import Model
from dst_jax.runtime.tracking import check_lengths
from dst_jax.scoring import ALL, JOINT_GOAL
from dst_jax.scoring.results import fingerprint, protocol_for, score_split, signature
from dst_jax.trackers.base import History, Tracker, TurnTooLongError
from dst_jax.training import hosts
from dst_jax.training.datasets.base import Dataset
from dst_jax.training.input_pipeline import Records, mixed


@dataclass(frozen=True)
class Data:
    """In a mixture, the first corpus gives the model its schema and the run its dev split."""

    corpus: str | Sequence[str] | None  # several make a mixture, in which `NAME:0.3` gives one a weight other than 1
    variant: str | None = None  # of the first corpus
    paraphrases: Sequence[str] = ()  # SGD-X variants, which share half of SGD's train dialogues among them
    dev_dialogues: Positive | None = None  # how many, evenly spaced, are scored during training; all by default
    train_dialogues: Positive | None = None  # the most to take from each corpus, evenly spaced; all by default
    held_out: Sequence[str] = ()  # regular expressions for the names of services that are never trained on
    mask_unlabelled: bool = False  # intents or requests that a corpus never labels are unknown, as in every mixture
    augmentation: Augmentation | None = None
    leave_out: str | None = None  # a domain that neither train nor dev labels, for zero-shot scores
    fraction: SomeShare = 1.0  # of the first corpus's train dialogues
    seed: Count = 0  # chooses them

    def _opened(self) -> tuple[list[Corpus], Sequence[float], list[list[Split]]]:
        """The corpora, their weights, and the splits to train on from each."""
        if not self.corpus:
            raise UserError("This recipe has no corpus of its own. Give it one with --data.")
        names, weights = zip(
            *map(weighted, [self.corpus] if isinstance(self.corpus, str) else self.corpus), strict=True
        )
        corpora = [open_corpus(name, None if index else self.variant) for index, name in enumerate(names)]
        train = [
            self._train_splits(name, corpus, in_mixture=len(corpora) > 1, is_first=corpus is corpora[0])
            for name, corpus in zip(names, corpora, strict=True)
        ]
        return corpora, weights, train

    def load(self, tracker: Tracker) -> Dataset:
        corpora, weights, train = self._opened()
        dev, splits = self._dev_split(corpora[0]), [split for parts in train for split in parts]
        for split in splits:
            tracker.check_schema(split.schema)
        if dev:
            check_lengths(tracker, dev.dialogues, dev.schema)
        turns = [[turn for split in parts for turn in self._turns(split)] for parts in train]
        identity: dict[str, Any] = {"train data": list(map(fingerprint, splits)), "dev data": dev and fingerprint(dev)}
        identity |= {"mixture weights": weights if len(weights) > 1 else None, "augmentation": self.augmentation}
        schema = Schema.of(msgspec.structs.replace(service, unlabelled=()) for service in splits[0].schema.values())
        return Dataset(
            " + ".join(corpus.name for corpus in corpora),
            schema,
            identity,
            Records(mixed(turns, weights), partial(featurise, tracker), sum(map(len, turns)), counts=tracker.counts),
            partial(_evaluate, tracker, dev) if dev else None,
            [source_of(corpus.name, corpus.format, parts) for corpus, parts in zip(corpora, train, strict=True)],
            signature(dev, protocol_for(dev), Condition().describe(dev)) if dev else "",
        )

    def _train_splits(self, name: str, corpus: Corpus, *, in_mixture: bool, is_first: bool) -> list[Split]:
        """Only SGD has paraphrases, so a recipe that asks for them still works on any other corpus."""
        variants = self.paraphrases if corpus.format == "sgd" else ()
        if missing := [variant for variant in variants if variant not in corpus.variants]:
            raise UserError(
                f"{name} lacks the SGD-X schemas {', '.join(missing)}, which belong in its sgd_x/data folder. "
                "Add them, or train without them by --gin.Data.paraphrases=[]."
            )
        whole = corpus.split("train")
        if is_first and self.leave_out and not in_domain(whole.schema, self.leave_out):
            raise UserError(
                f"{name} has no domain {self.leave_out!r} to leave out. {suggest(self.leave_out, whole.schema)}"
            )
        allowed = without_services(self._left_out(whole), self.held_out)
        kept = {dialogue.id for dialogue in allowed.dialogues}
        splits = [replace(whole, dialogues=whole.dialogues[::2]) if variants else whole]
        for index, variant in enumerate(variants):
            split = open_corpus(name, variant).read("train")
            splits.append(replace(split, dialogues=split.dialogues[2 * index + 1 :: 2 * len(variants)]))
        if not kept:
            raise UserError(
                f"{'LEAVE_OUT' if self.leave_out else 'Data.held_out'} leaves {name} no dialogue to train on."
            )
        if is_first:
            kept = sampled(kept, self.fraction, self.seed)
        share, prepared = min(1, (self.train_dialogues or len(kept)) / len(kept)), []
        for split in splits:
            split = replace(split, dialogues=[dialogue for dialogue in split.dialogues if dialogue.id in kept])
            split = split.spaced(math.ceil(share * len(split.dialogues)))
            split = without_services(self._left_out(split), self.held_out)
            prepared.append(with_unlabelled(split) if in_mixture or self.mask_unlabelled else split)
        return prepared

    def _left_out(self, split: Split) -> Split:
        return without_domain(split, in_domain(split.schema, self.leave_out)) if self.leave_out else split

    def _turns(self, split: Split) -> list["LabelledTurn | AugmentedTurn"]:
        split = replace(split, dialogues=[with_spoken_labels(each, split.schema) for each in split.dialogues])
        gazetteer = Gazetteer(split.dialogues)
        if self.augmentation is None:
            return [turn for each in split.dialogues for turn in labelled_turns(each, split.schema, gazetteer)]
        augmenter = Augmenter(self.augmentation, split)
        return [AugmentedTurn(augmenter, gazetteer, each, end) for each in split.dialogues for end in each.user_indices]

    def _dev_split(self, corpus: Corpus) -> Split | None:
        if "dev" not in corpus.readers:
            return None
        split = self._left_out(corpus.split("dev")).spaced(self.dev_dialogues)
        return split if split.dialogues else None


class LabelledTurn(NamedTuple):
    schema: Schema
    dialogue: Dialogue  # without its labels
    states: list[State]
    number: int
    end: int  # its index among all turns, as `number` is among the user's
    gazetteer: Gazetteer | None

    @property
    def history(self) -> History:
        history = History.of(self.dialogue, self.schema, self.end, self.states[: self.number])
        find = partial(self.gazetteer.find, apart_from=self.dialogue.id) if self.gazetteer else None
        return replace(history, gazetteer=find)


class AugmentedTurn(NamedTuple):
    augmenter: Augmenter
    gazetteer: Gazetteer
    dialogue: Dialogue
    end: int

    def drawn(self, rng: np.random.Generator) -> LabelledTurn:
        return labelled_turns(*self.augmenter(self.dialogue, self.end, rng), self.gazetteer)[-1]


def labelled_turns(dialogue: Dialogue, schema: Schema, gazetteer: Gazetteer | None = None) -> list[LabelledTurn]:
    shared = (schema, dialogue.unlabelled(), dialogue.states)
    return [LabelledTurn(*shared, number, end, gazetteer) for number, end in enumerate(dialogue.user_indices)]


def featurise(tracker: Tracker, turn: LabelledTurn | AugmentedTurn, rng: np.random.Generator) -> list[Example]:
    if isinstance(turn, AugmentedTurn):
        turn = turn.drawn(rng)
    try:
        return tracker.examples(turn.history, turn.states[turn.number], rng)
    except TurnTooLongError:
        tracker.counts["turns too long to train on"] += 1
        return []


def _evaluate(tracker: Tracker, dev: Split, weights: Weights) -> dict[str, float]:
    """Each dialogue is tracked by one host, and every host gets all the states."""
    model = Model(tracker, weights, dev.schema)
    states = hosts.divided(
        lambda share: predict(model, replace(dev, dialogues=list(share)), Condition()), dev.dialogues
    )
    figures = score_split(dev, states).groups[ALL]
    return {JOINT_GOAL: figures[JOINT_GOAL]} | figures
