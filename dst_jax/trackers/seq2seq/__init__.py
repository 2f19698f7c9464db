"""Sequence-to-sequence tracking (Zhao et al., 2021): the dialogue goes in as text and the state comes out as text."""

from dst_jax.trackers.seq2seq.contexts import Seq2SeqOptions
from dst_jax.trackers.seq2seq.tracker import Seq2Seq

__all__ = ["Seq2Seq", "Seq2SeqOptions"]
