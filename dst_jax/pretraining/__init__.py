"""Prose to pairs of inputs and targets, for an encoder-decoder to learn from before it sees a dialogue."""

from dst_jax.pretraining.objectives import GapSentences, Objective, PrefixLM, SpanCorruption, mixed_pairs

__all__ = ["GapSentences", "Objective", "PrefixLM", "SpanCorruption", "mixed_pairs"]
