"""Compiled greedy and beam search over a key-value cache."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dst_jax.networks.encoder_decoder import END, START, Cache, EncoderDecoder
from dst_jax.networks.inference import STREAM, Features, Runner
from dst_jax.networks.layers import MASKED, Mode
from dst_jax.networks.weights import Weights
from dst_jax.packing import Example

BATCH_SIZE = 16
MIN_INPUT_LENGTH, MIN_OUTPUT_LENGTH = 128, 32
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
    network: EncoderDecoder,
    encoded: Float[Array, "batch source width"],
    real: Bool[Array, "batch source"],
    beams: int,
    limit: int,
) -> tuple[Int[Array, "batch limit"], Bool[Array, " batch"]]:
    """The best output for each row, and whether its search stopped by itself within `limit` tokens.

    One beam is greedy search. Hypotheses are ranked by mean log-probability, and a row's search stops when
    `beams` of them have ended and no running beam is ahead of the worst, as in Transformers' defaults.
    """
    batch = len(encoded)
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
        cache=network.start(encoded, real, limit * beams),
        tokens=jnp.zeros((batch, beams, limit), jnp.int32),
        log_probabilities=jnp.full((batch, beams), MASKED, jnp.float32).at[:, 0].set(0),
        paths=jnp.zeros((batch, beams, limit * beams), bool),
        ended_scores=jnp.full((batch, beams), MASKED, jnp.float32),
        best=jnp.zeros((batch, limit), jnp.int32),
        done=~real[:, 0],
    )
    search = jax.lax.while_loop(lambda search: (search.step < limit) & ~search.done.all(), advance, search)
    return search.best, search.done


class Generator:
    """Decodes any number of inputs in few compiled shapes, with a cache no longer than the outputs need."""

    def __init__(self, network: Callable[[Weights], EncoderDecoder], beams: int, max_length: int) -> None:
        def encode(weights: Weights, features: Features) -> Features:
            return {"encoded": network(weights).encode(features["tokens"], features["segments"], Mode())}

        self._max_length, self._growth = max_length, 2
        self._encode = Runner(encode)
        self._decode = jax.jit(
            lambda weights, encoded, real, limit: decode(network(weights), encoded, real, beams, limit),
            static_argnames="limit",
        )

    def __call__(self, weights: Weights, inputs: Sequence[Sequence[int]], expected: Sequence[int]) -> list[list[int]]:
        """Each input's output, with its END unless it was cut. `expected` lengths affect only the time taken."""
        examples = [Example({STREAM: {"tokens": np.array(tokens, np.int32)}}) for tokens in inputs]
        sources = [output["encoded"] for output in self._encode(weights, examples)]
        lengths = [self._bucket(len(tokens), MIN_INPUT_LENGTH) for tokens in inputs]
        outputs: list[list[int]] = [[] for _ in inputs]
        wanted = [length + HEADROOM for length in expected]
        waiting = sorted(range(len(inputs)), key=lambda index: (lengths[index], wanted[index]))
        while waiting:
            size = BATCH_SIZE if len(waiting) > 2 else 1
            chosen, waiting = waiting[:size], waiting[size:]
            limit = self._limit(max(wanted[index] for index in chosen))
            real = np.zeros((size, max(lengths[index] for index in chosen)), bool)
            encoded = np.zeros((*real.shape, sources[0].shape[1]), np.float32)
            for row, index in enumerate(chosen):
                encoded[row, : len(inputs[index])], real[row, : len(inputs[index])] = sources[index], True
            best, done = jax.device_get(self._decode(weights, encoded, real, limit=limit))
            for row, index in enumerate(chosen):
                if done[row] or limit == self._max_length:
                    output = best[row].tolist()
                    outputs[index] = output[: output.index(END) + 1] if END in output else output
                else:
                    wanted[index] = 2 * limit
                    waiting.append(index)
        return outputs

    def warm_up(self, weights: Weights, longest_input: int) -> None:
        """Compiles every shape. From now on they are coarser, so that they are few."""
        self._growth = 4
        example = Example({STREAM: {"tokens": np.array([END], np.int32)}})
        self._encode.warm_up(weights, example, longest_input)
        width = self._encode(weights, [example])[0]["encoded"].shape[1]
        lengths = {self._bucket(length + 1, MIN_INPUT_LENGTH) for length in range(longest_input)}
        limits = {self._limit(length + 1) for length in range(self._max_length)}
        for size, length, limit in product((1, BATCH_SIZE), lengths, limits):
            encoded, real = np.zeros((size, length, width), np.float32), np.zeros((size, length), bool)
            jax.block_until_ready(self._decode(weights, encoded, real, limit=limit))

    def _bucket(self, length: int, least: int) -> int:
        return least if length <= least else self._bucket(length, least * self._growth)

    def _limit(self, length: int) -> int:
        return min(self._bucket(length, MIN_OUTPUT_LENGTH), self._max_length)
