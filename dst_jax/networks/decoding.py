"""Answers the questions of many searches with a few compiled functions of the network."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dst_jax.networks.beam_search import Rules
from dst_jax.networks.drafts import Drafts
from dst_jax.networks.encoder_decoder import END, Cache, EncoderDecoder, Feed, Source
from dst_jax.networks.products import FEW_ROWS, on_cpu
from dst_jax.networks.search import Question, Search
from dst_jax.networks.weights import Weights
from dst_jax.packing import power_of_two, round_up


class Request(NamedTuple):
    tokens: Sequence[int]
    hints: Sequence[Sequence[int]] = ()  # texts that the output is likely to repeat, likeliest first


class Pass(NamedTuple):
    """The shape of one call of the decoder."""

    rows: int  # searches
    width: int  # questions of each
    entries: int  # of each one's cache


ALONE, TOGETHER = Pass(1, 16, 192), Pass(4, 8, 192)


class Generator:
    def __init__(self, network: Callable[[Weights], EncoderDecoder], rules: Rules) -> None:
        def read(weights: Weights, tokens: Array, real: Array) -> Source:
            return network(weights).read(tokens, real).padded(_source_length(tokens.shape[1]))

        def answer(weights: Weights, flipped: Weights, source: Source, cache: Cache, feed: Feed) -> tuple[Array, ...]:
            decoder = network(weights | {name: kernel.T for name, kernel in flipped.items()})
            logits, cache = decoder.extend(source, cache, feed)
            return *rules.choices(logits, rules.beams), cache

        self._rules, self._read, self._answer = rules, jax.jit(read), jax.jit(answer, donate_argnames="cache")
        self._roomy = ALONE._replace(entries=rules.beams * rules.limit + ALONE.width)  # no search outgrows it
        self._kernels: tuple[list[Array], Weights] = [], {}

    def __call__(self, weights: Weights, requests: Sequence[Request]) -> list[list[int]]:
        """Each input's output, with its END unless it was cut."""

        def length(index: int) -> int:
            return _source_length(len(requests[index].tokens))

        outputs: dict[int, list[int]] = {}
        for _, indices in groupby(sorted(range(len(requests)), key=length), length):
            alike = {index: requests[index] for index in indices}
            outputs |= self._run(weights, alike, TOGETHER if len(alike) >= TOGETHER.rows else ALONE)
            outputs |= self._run(weights, {index: alike[index] for index in alike.keys() - outputs}, self._roomy)
        return [outputs[index] for index in range(len(requests))]

    def warm_up(self, weights: Weights, longest_input: int) -> None:
        """Compiles every shape."""
        lengths = {_input_length(length + 1) for length in range(longest_input)}
        sources = {_source_length(length): self._source(weights, [END] * length) for length in lengths}
        for one, shape in product(sources.values(), (ALONE, TOGETHER, self._roomy)):
            source = _seated(None, one, 0, shape.rows)
            cache, feed = source.empty_cache(shape.entries), _blank(shape)
            jax.block_until_ready(self._answer(weights, self._flipped(weights), source, cache, feed))

    def _run(self, weights: Weights, requests: dict[int, Request], shape: Pass) -> dict[int, list[int]]:
        """The outputs of the searches that fit the shape's cache. As one ends, the next takes its row."""
        waiting, flipped, feed = sorted(requests), self._flipped(weights), _blank(shape)
        searches: dict[int, tuple[int, Search]] = {}
        outputs, source, cache = {}, None, None
        while waiting or searches:
            for row in range(shape.rows):
                if waiting and row not in searches:
                    tokens, hints = requests[index := waiting.pop()]
                    searches[row] = index, Search(self._rules, Drafts(hints), shape.entries)
                    source = _seated(source, self._source(weights, tokens), row, shape.rows)
                    cache = cache or source.empty_cache(shape.entries)
            questions = {row: search.ask(shape.width) for row, (_, search) in searches.items()}
            _write(feed, questions)
            scores, choices, cache = self._answer(weights, flipped, source, cache, feed)
            scores, choices = np.asarray(scores).tolist(), np.asarray(choices).tolist()
            for row, (index, search) in list(searches.items()):
                answers = [list(zip(*pair, strict=True)) for pair in zip(scores[row], choices[row], strict=True)]
                search.tell(questions[row], answers)
                if search.output is not None:
                    outputs[index] = search.output
                if index in outputs or not questions[row]:
                    del searches[row]
        return outputs

    def _source(self, weights: Weights, tokens: Sequence[int]) -> Source:
        padded = np.zeros((1, _input_length(len(tokens))), np.int32)
        padded[0, : len(tokens)] = tokens
        return self._read(weights, padded, np.arange(padded.size)[None] < len(tokens))

    def _flipped(self, weights: Weights) -> Weights:
        """Transposed copies of the decoder's kernels, for `products.product`. Those of the last weights are kept."""
        names = [name for name in weights if on_cpu() and re.search(r"\b(decoder\..*|backbone\.output\.)kernel$", name)]
        kernels, (originals, flipped) = [weights[name] for name in names], self._kernels
        if len(kernels) != len(originals) or any(map(operator.is_not, kernels, originals)):
            flipped = {name: jnp.transpose(weights[name]) for name in names}
            self._kernels = kernels, flipped
        return flipped


def _input_length(tokens: int) -> int:
    return round_up(max(tokens, 2 * FEW_ROWS), max(32, power_of_two(tokens) // 8))


def _source_length(tokens: int) -> int:
    return max(128, power_of_two(tokens))


def _seated(source: Source | None, one: Source, row: int, rows: int) -> Source:
    if rows == 1:
        return one
    return _with_row(source or jax.tree.map(lambda array: array.repeat(rows, axis=0), one), one, row)


@partial(jax.jit, donate_argnames="source")
def _with_row(source: Source, one: Source, row: int) -> Source:
    return jax.tree.map(lambda rows, new: jax.lax.dynamic_update_index_in_dim(rows, new, row, 0), source, one)


def _blank(shape: Pass) -> Feed:
    tokens, entries = np.zeros((2, shape.rows, shape.width), np.int32)
    return Feed(tokens, entries, np.zeros((shape.rows, shape.entries), np.int32), np.zeros(shape, bool))


def _write(feed: Feed, questions: dict[int, list[Question]]) -> None:
    feed.visible[:], feed.entries[:] = False, feed.positions.shape[1]  # past the cache, so that padding is not kept
    for row, asked in questions.items():
        for column, (prefix, path) in enumerate(asked):
            feed.tokens[row, column], feed.entries[row, column] = prefix[-1], path[-1]
            feed.positions[row, path[-1]] = len(path) - 1
            feed.visible[row, column, path] = True
