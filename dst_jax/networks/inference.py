"""Runs a network over any number of single-stream examples, packed into few compiled shapes."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array

from dst_jax.networks.weights import Weights
from dst_jax.packing import Example, Layout, arrange, fill, power_of_two

STREAM = "sequence"
ROW_LENGTH = 192
BATCH_TOKENS = 1536

Features = dict[str, Array]
Outputs = dict[str, np.ndarray]


class Runner:
    def __init__(self, apply: Callable[[Weights, Features], Features]) -> None:
        """`apply` returns arrays with one entry for each position of the batch."""
        self._apply = jax.jit(apply)

    def __call__(self, weights: Weights, examples: Sequence[Example]) -> list[Outputs]:
        outputs: list[Outputs] = [{} for _ in examples]
        launched = []
        for layout in _layouts(examples):
            batch, places = fill(examples, layout)
            launched.append((self._apply(weights, batch[STREAM]), places))
        for arrays, places in launched:
            arrays = jax.device_get(arrays)
            for index, place in places.items():
                outputs[index] = {name: array[place[STREAM]] for name, array in arrays.items()}
        return outputs

    def warm_up(self, weights: Weights, example: Example, longest: int) -> None:
        """Compiles each shape that examples like this one, of up to `longest` positions, can be given."""
        lengths = [ROW_LENGTH << doubling for doubling in range(power_of_two(longest / ROW_LENGTH).bit_length())]
        shapes = {(ROW_LENGTH // 2, 1)} | {(length, rows) for length in lengths for rows in (1, _full_rows(length))}
        stub = Example({STREAM: {name: feature[:1] for name, feature in example.streams[STREAM].items()}})
        for length, rows in sorted(shapes):
            jax.block_until_ready(self._apply(weights, fill([stub], Layout({STREAM: length}, [[0]] * rows))[0][STREAM]))


def _full_rows(length: int) -> int:
    return max(1, BATCH_TOKENS // length)


def _layouts(examples: Sequence[Example]) -> list[Layout]:
    """Full batches, then the remaining rows one at a time. A little work, such as a live turn, gets shorter rows."""
    total = sum(example.length(STREAM) for example in examples)
    by_length: dict[int, list[list[int]]] = {}
    for layout in arrange(examples, {STREAM: ROW_LENGTH if total > ROW_LENGTH else ROW_LENGTH // 2}, batch_size=1):
        by_length.setdefault(layout.lengths[STREAM], []).extend(layout.rows)
    layouts = []
    for length, rows in by_length.items():
        while rows:
            full = _full_rows(length)
            size = full if len(rows) >= full else 1
            layouts.append(Layout({STREAM: length}, rows[:size]))
            rows = rows[size:]
    return layouts
