"""A program gets the compilation cache unasked, and a turn's work grows no faster than its slots."""

import os
import subprocess
import sys

import pytest
from support import STORED, state, tiny_tracker

from dst_jax.core.dialogue import Turn
from dst_jax.core.schema import Schema, Service, Slot
from dst_jax.trackers.base import History
from dst_jax.trackers.onepass import OnePassOptions, passes
from dst_jax.trackers.onepass.context import TurnContext


def test_loading_a_model_turns_the_compilation_cache_on(tmp_path):
    script = (
        f"import dst_jax, jax; dst_jax.load({str(STORED / 'onepass')!r}); print(jax.config.jax_compilation_cache_dir)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"DST_JAX_CACHE": str(tmp_path)})
    assert printed.decode().strip() == str(tmp_path / "compiled")


@pytest.mark.parametrize("descriptions", ["pooled", "sentences"])
@pytest.mark.parametrize("each", [10, 500])
def test_attention_grows_with_the_slots_and_no_faster(descriptions, each):
    tracker = tiny_tracker(OnePassOptions(descriptions=descriptions))

    def pairs(count):
        slots = tuple(Slot(f"detail {number}") for number in range(each))
        schema = Schema.of(Service(f"service {number}", slots) for number in range(count // each))
        held = state(**{name: {slot.name: "blue" for slot in slots} for name in schema})
        history = History(schema, [Turn("user", "A red one")], [held])
        sequences = passes.inputs(tracker._featurizer(TurnContext.of(history, held)), history.services)
        return sum(len(sequence.positions) ** 2 for sequence in sequences)

    assert pairs(2000) < 2.2 * pairs(1000)
