"""Compiled greedy and beam search over a key-value cache."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dst_jax.networks.layers import MASKED
from dst_jax.networks.t5 import END, START, T5, Cache
from dst_jax.networks.weights import Weights
from dst_jax.packing import power_of_two

BATCH_SIZE = 16
MIN_INPUT_LENGTH = 64
HEADROOM = 24  # tokens that an output may exceed its expected length by before it is decoded again


class Search(NamedTuple):
    step: Int[Array, ""]
    cache: Cache
    tokens: Int[Array, "batch beams limit"]  # of the beams still running
    log_probabilities: Float[Array, "batch beams"]
    paths: Bool[Array, "batch beams entries"]  # each beam's cache entries, so that the cache is never reordered
    ended_scores: Float[Array, "batch beams"]  # of the best ended hypotheses, descending
    best: Int[Array, "batch limit"]
    done: Bool[Array, " batch"]


def decode(
    network: T5, inputs: Int[Array, "batch source"], segments: Int[Array, "batch source"], beams: int, limit: int
) -> tuple[Int[Array, "batch limit"], Bool[Array, " batch"]]:
    """The best output for each row, and whether its search stopped by itself within `limit` tokens.

    One beam is greedy search. Hypotheses are ranked by mean log-probability, and a row's search stops when
    `beams` of them have ended and no running beam is ahead of the worst, as in Transformers' defaults.
    """
    batch = len(inputs)
    rows = jnp.arange(batch)[:, None]

    def advance(search: Search) -> Search:
        step, length = search.step, search.step + 1
        paths = search.paths | jax.nn.one_hot(step * beams + jnp.arange(beams), limit * beams, dtype=bool)
        previous = jnp.where(step > 0, search.tokens[:, :, step - 1], START)
        logits, cache = network.extend(search.cache, previous, step, paths)
        totals = search.log_probabilities[:, :, None] + jax.nn.log_softmax(logits)
        # Twice as many candidates as beams, since up to half of them may end here.
        scores, flat = jax.lax.top_k(totals.reshape(batch, -1), 2 * beams)
        parents, chosen = jnp.divmod(flat, logits.shape[-1])
        tokens = search.tokens[rows, parents].at[:, :, step].set(chosen)

        ends = ((chosen == END) | (length == limit)) & (jnp.arange(2 * beams) < beams) & ~search.done[:, None]
        ending = jnp.where(ends, scores / length, MASKED)
        improves = ending.max(axis=1) > search.ended_scores[:, 0]
        best = jnp.where(improves[:, None], tokens[rows[:, 0], ending.argmax(axis=1)], search.best)
        ended_scores, _ = jax.lax.top_k(jnp.concatenate([search.ended_scores, ending], axis=1), beams)

        running, kept = jax.lax.top_k(jnp.where(chosen == END, MASKED, scores), beams)
        done = search.done | ((running[:, 0] / length <= ended_scores[:, -1]) & (length < limit))
        paths = paths[rows, parents[rows, kept]]
        return Search(length, cache, tokens[rows, kept], running, paths, ended_scores, best, done)

    search = Search(
        step=jnp.int32(0),
        cache=network.start(inputs, segments, limit * beams),
        tokens=jnp.zeros((batch, beams, limit), jnp.int32),
        log_probabilities=jnp.full((batch, beams), MASKED, jnp.float32).at[:, 0].set(0),
        paths=jnp.zeros((batch, beams, limit * beams), bool),
        ended_scores=jnp.full((batch, beams), MASKED, jnp.float32),
        best=jnp.zeros((batch, limit), jnp.int32),
        done=segments[:, 0] == 0,
    )
    search = jax.lax.while_loop(lambda search: (search.step < limit) & ~search.done.all(), advance, search)
    return search.best, search.done


class Generator:
    """Decodes any number of inputs in few compiled shapes, with a cache no longer than the outputs need."""

    def __init__(self, network: Callable[[Weights], T5], beams: int, max_length: int) -> None:
        self._max_length = max_length
        self._decode = jax.jit(
            lambda weights, inputs, segments, limit: decode(network(weights), inputs, segments, beams, limit),
            static_argnames="limit",
        )

    def __call__(self, weights: Weights, inputs: Sequence[Sequence[int]], expected: Sequence[int]) -> list[list[int]]:
        """Each input's output, with its END unless it was cut. `expected` lengths affect only the time taken."""
        outputs: list[list[int]] = [[] for _ in inputs]
        wanted = [length + HEADROOM for length in expected]
        waiting = sorted(range(len(inputs)), key=lambda index: (power_of_two(wanted[index]), len(inputs[index])))
        while waiting:
            size = BATCH_SIZE if len(waiting) > 2 else 1
            chosen, waiting = waiting[:size], waiting[size:]
            length = power_of_two(max(MIN_INPUT_LENGTH, *(len(inputs[index]) for index in chosen)))
            limit = min(power_of_two(max(wanted[index] for index in chosen)), self._max_length)
            tokens, segments = np.zeros((2, size, length), np.int32)
            for row, index in enumerate(chosen):
                tokens[row, : len(inputs[index])], segments[row, : len(inputs[index])] = inputs[index], 1
            best, done = jax.device_get(self._decode(weights, tokens, segments, limit=limit))
            for row, index in enumerate(chosen):
                if done[row] or limit == self._max_length:
                    output = best[row].tolist()
                    outputs[index] = output[: output.index(END) + 1] if END in output else output
                else:
                    wanted[index] = 2 * limit
                    waiting.append(index)
        return outputs
