"""Which dialogues a run learns from, and how their turns become batches."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from dst_jax.bounds import Positive
from dst_jax.corpora import Corpus, Split, open_corpus
from dst_jax.dialogue import Dialogue, State
from dst_jax.packing import Example
from dst_jax.schema import Schema
from dst_jax.trackers.base import History, Tracker, TurnTooLongError
from dst_jax.training.batches import Batches


@dataclass(frozen=True)
class Data:
    corpus: str
    variant: str | None = None
    paraphrases: Sequence[str] = ()  # variants, such as SGD-X's, that share half of the train dialogues among them
    dev_dialogues: Positive | None = None  # how many, evenly spaced, are scored during training; all by default

    def train_splits(self, corpus: Corpus) -> Iterator[Split]:
        """Paraphrases that the corpus lacks are passed over, so that a recipe works on any corpus."""
        variants = [variant for variant in self.paraphrases if variant in corpus.variants]
        split = corpus.split("train")
        yield replace(split, dialogues=split.dialogues[::2]) if variants else split
        for index, variant in enumerate(variants):
            split = open_corpus(self.corpus, variant).read("train")
            yield replace(split, dialogues=split.dialogues[2 * index + 1 :: 2 * len(variants)])

    def dev_split(self, corpus: Corpus) -> Split | None:
        if "dev" not in corpus.readers:
            return None
        split = corpus.split("dev")
        total = len(split.dialogues)
        chosen = np.linspace(0, total - 1, min(self.dev_dialogues or total, total)).astype(int)
        return replace(split, dialogues=[split.dialogues[index] for index in chosen])


class LabelledTurn(NamedTuple):
    schema: Schema
    dialogue: Dialogue  # without its labels
    states: list[State]
    number: int  # among the user turns
    end: int  # among all turns


@dataclass(frozen=True)
class Batching:
    batch_size: Positive = 8  # rows
    row_length: Positive = 256
    pack: bool = True  # otherwise a row is one example, padded to a multiple of `row_length`

    def batches(self, tracker: Tracker, splits: Sequence[Split], seed: int) -> Batches[LabelledTurn]:
        def featurise(turn: LabelledTurn, rng: np.random.Generator) -> list[Example]:
            history = History.of(turn.dialogue, turn.schema, turn.end, turn.states[: turn.number])
            try:
                return tracker.examples(history, turn.states[turn.number :], rng)
            except TurnTooLongError:
                tracker.counts["turns too long to train on"] += 1
                return []

        turns = []
        for split in splits:
            for dialogue in split.dialogues:
                shared = (split.schema, dialogue.unlabelled(), dialogue.states)
                turns += [LabelledTurn(*shared, number, end) for number, end in enumerate(dialogue.user_indices)]
        return Batches(turns, featurise, tracker.streams, seed=seed, **asdict(self))
