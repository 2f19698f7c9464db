"""T5-small is fine-tuned on MultiWOZ: AdamW with clipping, no dropout, and both sides' activations in one type."""

import sys
from typing import Any

import jax
import numpy as np
from timing import OURS, T5_SMALL, Peer, race, timed

from dst_jax.networks.layers import Mode
from dst_jax.networks.packing import Streams
from dst_jax.runtime.storage import starting_point
from dst_jax.trackers.seq2seq import Seq2SeqOptions
from dst_jax.training.datasets.dialogues import Data
from dst_jax.training.input_pipeline import Batches, Batching, padding
from dst_jax.training.optimizers import AdamW
from dst_jax.training.steps import Devices, Learning, TrainStep

ROUNDS, STEPS = 3, 4  # a round has STEPS batches, or half as many of the slow, random ones
TURNS = 16  # per Transformers batch, and on average per batch of ours
BATCHING = Batching(batch_size=6, row_length=512)
POOL = 50  # batches that Transformers' group_by_length sorts together
TOLERANCE = {"float32": 1e-3, "bfloat16": 2e-2}  # of the first losses

Pair = list[list[int]]


def ratios(peer: Peer, corpus: str, dtype: str) -> dict[str, Any]:
    tracker, weights = starting_point(Seq2SeqOptions(slots_only=True, label_smoothing=0), T5_SMALL)
    batches = Batches(Data(corpus).load(tracker).records, tracker.streams, BATCHING, seed=0)
    network_def = tracker.network_def
    train_step = TrainStep(
        tracker.loss, network_def.shapes, network_def.axes, Learning(AdamW(), dtype=dtype), Devices(), steps=100, seed=0
    )
    train_step.begin(weights)

    pairs = [pair for _ in range(2 * POOL) for pair in _pairs(next(batches))]
    pairs = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[: POOL * TURNS]]
    random, grouped = _batched(pairs), _batched(sorted(pairs, key=lambda pair: len(pair[0])))
    first = next(batches)
    total, count = jax.jit(lambda w: tracker.loss(w, first, Mode(dtype)))(weights)
    losses = [float(total / count), peer.loss(T5_SMALL, _pairs(first), dtype)]
    if not np.isclose(*losses, rtol=TOLERANCE[dtype]):
        sys.exit(f"The first losses differ, {losses}, so there is no ratio to report.")
    trained: list[Pair] = []

    def ours(number: int) -> int:
        warm_up = [batches.largest(), first] * 3  # until the heap has stopped growing
        group = [next(batches) for _ in range(STEPS)] if number else warm_up
        jax.block_until_ready([train_step.step(number, [batch]) for batch in group])
        trained.extend(pair for batch in group for pair in _pairs(batch))
        return sum(positions - unused for unused, positions in map(padding, group))

    def theirs(group: list[list[Pair]]) -> int:
        peer.train(T5_SMALL, group, dtype)
        return _tokens([pair for batch in group for pair in batch])

    def strata(number: int) -> list[list[Pair]]:
        """Samples batches across the sorted pool, so that every round has short and long turns."""
        return [grouped[int((step + (number - 0.5) / ROUNDS) * POOL / STEPS)] for step in range(STEPS)]

    contenders = {
        OURS: ours,
        "default": lambda number: theirs(random[number::ROUNDS][: STEPS // 2] if number else grouped[-1:]),
        "grouped": lambda number: theirs(strata(number) if number else grouped[:1]),
    }
    times = race(contenders, ROUNDS)
    useful = _flops(tracker.architecture, trained) / _tokens(trained) / np.median(times.seconds[OURS])
    peak = _peak()
    more = {"first_losses": losses, "peak_gflops": round(peak / 1e9), "share_of_peak": round(useful / peak, 3)}
    suffix = "" if dtype == "float32" else f"_{dtype}"
    return {
        f"train_vs_transformers_{name}{suffix}": times.against(name, "token", **more) for name in ("default", "grouped")
    }


def _pairs(batch: Streams) -> list[Pair]:
    return [
        [stream["tokens"][row][stream["segments"][row] == segment].tolist() for stream in batch.values()]
        for row, count in enumerate(batch["inputs"]["segments"].max(axis=1))
        for segment in range(1, count + 1)
    ]


def _batched(pairs: list[Pair]) -> list[list[Pair]]:
    return [pairs[start : start + TURNS] for start in range(0, len(pairs), TURNS)]


def _tokens(pairs: list[Pair]) -> int:
    return sum(len(inputs) + len(targets) for inputs, targets in pairs)


def _flops(shape: Any, pairs: list[Pair]) -> float:
    """Forward and backward matmul FLOPs for non-padding tokens, with attention only within each example."""
    inputs, targets = np.array([list(map(len, pair)) for pair in pairs], float).T
    joined = shape.heads * shape.head_width
    square, mlp = shape.width * joined, 2 * shape.width * shape.hidden_width
    encoder = inputs * (4 * square + mlp + 2 * joined * inputs)
    decoder = targets * (6 * square + mlp + 2 * joined * (targets + inputs)) + inputs * 2 * square
    return (
        6 * (shape.layers * encoder + shape.decoder_layers * decoder + targets * shape.width * shape.vocabulary).sum()
    )


def _peak(size: int = 2048) -> float:
    square = jax.numpy.ones((size, size))
    return 2 * size**3 / min(timed(lambda: (square @ square).block_until_ready())[0] for _ in range(8))
