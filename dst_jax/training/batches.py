"""An endless, resumable stream of packed batches that depends only on the seed, whatever the number of hosts."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import grain
import numpy as np

from dst_jax import hosts
from dst_jax.bounds import Positive
from dst_jax.errors import UserError
from dst_jax.packing import Example, Streams, arrange, fill, round_up

BATCHES_PER_BLOCK = 48  # about; packing a block leaves one batch part-filled

Read = Callable[[int, range], Sequence[Any]]  # a seed and a stretch of an endless shuffled order, to its items
Featurise = Callable[[Any, np.random.Generator], list[Example]]


@dataclass(frozen=True)
class Batching:
    batch_size: Positive = 8  # rows
    row_length: Positive = 256
    pack: bool = True  # otherwise a row is one example, padded to a multiple of `row_length`


@dataclass(frozen=True)
class Feed:
    read: Read
    featurise: Featurise
    size: int | None  # items to an epoch
    sample_size: int = 1024  # items that are measured to choose the shape of a batch


def shuffled(items: Sequence[Any]) -> Read:
    """A new order each epoch, computed for each index, so that it takes no memory."""

    def read(seed: int, indices: range) -> list[Any]:
        order = grain.MapDataset.source(items).shuffle(seed).repeat()
        return [order[index] for index in indices]

    return read


class Batches:
    """Items are turned into examples and packed a block at a time, so memory does not grow with them.

    The first stream's rows have `row_length` tokens. The others are sized in proportion to what the data holds.
    Each host measures its share of a block, all lay the block out alike, and each fills in only its `own_rows`.
    """

    def __init__(
        self, feed: Feed, streams: Sequence[str], batching: Batching, seed: int, own_rows: Collection[int] | None = None
    ) -> None:
        self._feed, self._batching, self._seed = feed, batching, seed
        self._own_rows = range(batching.batch_size) if own_rows is None else own_rows
        sample, _ = self._examples(range(feed.sample_size))
        if not sample:
            raise UserError("None of the training data could be used: it is empty, or too long for the model.")
        sizes = {stream: np.array([example.length(stream) for example in sample]) for stream in streams}
        rows = sizes[streams[0]].sum() / batching.row_length if batching.pack else len(sample)
        self._lengths = {
            stream: round_up(max(size.sum() / rows, np.quantile(size, 0.99)), 8) for stream, size in sizes.items()
        } | {streams[0]: batching.row_length}
        self._block_size = math.ceil(BATCHES_PER_BLOCK * batching.batch_size * feed.sample_size / rows)
        self._number, self._offset, self._batches = 0, 0, self._block(0)
        self.per_epoch = feed.size and len(self._batches) * feed.size / self._block_size

    def seek(self, position: Sequence[int]) -> None:
        if position[0] != self._number:
            self._batches = self._block(position[0])
        self._number, self._offset = position

    def position(self) -> list[int]:
        return [self._number, self._offset]

    def largest(self) -> Streams:
        """Of the present block."""
        return max(self._batches, key=lambda batch: padding(batch)[1])

    def __next__(self) -> Streams:
        while self._offset >= len(self._batches):
            self.seek([self._number + 1, 0])
        self._offset += 1
        return self._batches[self._offset - 1]

    def _examples(self, indices: range) -> tuple[list[Example], Callable[[int], Example]]:
        """A blank of each example's shape, and a function from its index to the example itself."""
        items = self._feed.read(self._seed, indices)

        @cache
        def examples(item: int) -> list[Example]:
            return self._feed.featurise(items[item], np.random.default_rng([self._seed, indices[item]]))

        outlines = hosts.divided(lambda share: [[e.outline() for e in examples(i)] for i in share], range(len(items)))
        origins = [(item, number) for item, each in enumerate(outlines) for number in range(len(each))]
        blanks = [outline.blank() for each in outlines for outline in each]
        return blanks, lambda index: examples(origins[index][0])[origins[index][1]]

    def _block(self, number: int) -> list[Streams]:
        examples, real = self._examples(range(number * self._block_size, (number + 1) * self._block_size))
        rng = np.random.default_rng([self._seed, number, 1])
        layouts = arrange(examples, self._lengths, self._batching.batch_size, share_rows=self._batching.pack, rng=rng)
        for index in (index for layout in layouts for row in self._own_rows for index in layout.rows[row]):
            examples[index] = real(index)
        return [fill(examples, layouts[i])[0] for i in rng.permutation(len(layouts)) if any(layouts[i].rows)]


def padding(batch: Streams) -> tuple[int, int]:
    """The number of padding positions in a batch, and of all its positions."""
    segments = [stream["segments"] for stream in batch.values()]
    return sum(int((array == 0).sum()) for array in segments), sum(array.size for array in segments)
