"""An endless, resumable stream of packed batches that depends only on the seed."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import grain
import numpy as np

from dst_jax.errors import UserError
from dst_jax.packing import Example, Streams, arrange, fill, round_up

Item = TypeVar("Item")
SAMPLE_SIZE = 1024  # items that are measured to choose the shape of a batch
BATCHES_PER_BLOCK = 48  # about; packing a block leaves one batch part-filled


class Batches(Generic[Item]):
    """Shuffled items are turned into examples and packed a block at a time, so memory does not grow with them.

    The first stream's rows have `row_length` tokens. The others are sized in proportion to what the data holds.
    """

    def __init__(
        self,
        items: Sequence[Item],
        featurise: Callable[[Item, np.random.Generator], list[Example]],
        streams: Sequence[str],
        *,
        batch_size: int,
        row_length: int,
        pack: bool,
        seed: int,
    ) -> None:
        self._featurise, self._batch_size, self._pack, self._seed = featurise, batch_size, pack, seed
        self._items = grain.MapDataset.source(items).shuffle(seed).repeat()
        sample = self._examples(0, SAMPLE_SIZE)
        if not sample:
            raise UserError("None of the training turns could be used. `dst-jax data` shows what the corpus holds.")
        sizes = {stream: np.array([example.length(stream) for example in sample]) for stream in streams}
        rows = sizes[streams[0]].sum() / row_length if pack else len(sample)
        self._lengths = {
            stream: round_up(max(size.sum() / rows, np.quantile(size, 0.99)), 8) for stream, size in sizes.items()
        } | {streams[0]: row_length}
        self._block_size = math.ceil(BATCHES_PER_BLOCK * batch_size * SAMPLE_SIZE / rows)
        self._first = self._block(0)
        self.per_epoch = len(self._first) * len(items) / self._block_size
        self.seek([0, 0])

    def seek(self, position: Sequence[int]) -> None:
        self._number, self._offset = position
        self._batches = self._block(self._number) if self._number else self._first

    def position(self) -> list[int]:
        return [self._number, self._offset]

    def __next__(self) -> Streams:
        while self._offset == len(self._batches):
            self.seek([self._number + 1, 0])
        self._offset += 1
        return self._batches[self._offset - 1]

    def _examples(self, start: int, count: int) -> list[Example]:
        rng = np.random.default_rng([self._seed, start])
        items: list[Any] = [self._items[index] for index in range(start, start + count)]
        return [example for item in items for example in self._featurise(item, rng)]

    def _block(self, number: int) -> list[Streams]:
        examples = self._examples(number * self._block_size, self._block_size)
        rng = np.random.default_rng([self._seed, number, 1])
        layouts = arrange(examples, self._lengths, self._batch_size, share_rows=self._pack, rng=rng)
        return [fill(examples, layouts[i])[0] for i in rng.permutation(len(layouts)) if any(layouts[i].rows)]


def padding(batch: Streams) -> tuple[int, int]:
    """The number of padding positions in a batch, and of all its positions."""
    segments = [stream["segments"] for stream in batch.values()]
    return sum(int((array == 0).sum()) for array in segments), sum(array.size for array in segments)
