"""The trackers, each built from its options, a network architecture and a tokenizer."""

from typing import Any

from tokenizers import Tokenizer

from dst_jax.errors import UserError
from dst_jax.networks.bert import BertShape
from dst_jax.networks.layers import Shape
from dst_jax.networks.pegasus import PegasusShape
from dst_jax.networks.t5 import T5Shape
from dst_jax.trackers.base import Options, Tracker
from dst_jax.trackers.golomb import Golomb, GolombOptions
from dst_jax.trackers.onepass import OnePass, OnePassOptions
from dst_jax.trackers.seq2seq import Seq2Seq, Seq2SeqOptions

AnyOptions = Seq2SeqOptions | GolombOptions | OnePassOptions
TRACKERS: dict[type[Options], tuple[Any, tuple[type[Shape], ...]]] = {
    Seq2SeqOptions: (Seq2Seq, (T5Shape, PegasusShape)),
    GolombOptions: (Golomb, (BertShape,)),
    OnePassOptions: (OnePass, (BertShape,)),
}


def build(options: Options, architecture: Shape, tokenizer: Tokenizer) -> Tracker:
    tracker, families = TRACKERS[type(options)]
    if not isinstance(architecture, families):
        needed = " or ".join(str(family.__struct_config__.tag) for family in families)
        raise UserError(
            f"The {options.__struct_config__.tag} tracker needs a {needed} model, "
            f"not a {architecture.__struct_config__.tag} one. Choose another recipe or another initial model."
        )
    if tokenizer.get_vocab_size() > architecture.vocabulary:
        raise UserError(
            f"The tokenizer has {tokenizer.get_vocab_size()} tokens but the network only {architecture.vocabulary}. "
            "Use the tokenizer.json that came with the weights."
        )
    return tracker(options, architecture, tokenizer)
