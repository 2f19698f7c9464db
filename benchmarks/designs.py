"""Trains a short run of `general`'s recipe with one thing changed, and scores its export on the unseen dev sets.

taskset -c 0 python benchmarks/designs.py CORPORA OUT TRIAL...
"""

import argparse
import contextlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from jaxtyping import Array

from dst_jax.cli import app
from dst_jax.data import Split
from dst_jax.networks.layers import Mode
from dst_jax.trackers.onepass.masks import Masks
from dst_jax.trackers.onepass.model import Network
from dst_jax.training.datasets import dialogues

FOLDERS = {
    "sgd": "sgd",
    "massive": "more/massive_en",
    "snips": "more/snips",
    "seal_tools": "more/seal_tools",
}
RECIPE = {"written": 0.83, "sgd": 0.07, "massive": 0.05, "snips": 0.03, "seal_tools": 0.02}


class Trial(NamedTuple):
    init: str | None = None
    steps: int = 360  # chosen so that each encoder trains for about the same time
    corpora: dict[str, float] = RECIPE
    pooled: bool = False
    # Whether a token may attend to another, given their sentences. The dialogue is 0 and the service is 1.
    attends: Callable | None = None


TRIALS = {
    "flan_t5_base": Trial(),
    "roberta_base": Trial("FacebookAI/roberta-base"),
    "minilm": Trial("sentence-transformers/all-MiniLM-L6-v2", 1600),
    "pooled": Trial(pooled=True),
    "text_alone": Trial(attends=lambda query, key: (query > 0) | (key == 0)),
    "no_siblings": Trial(attends=lambda query, key: (query == 0) | (key <= 1) | (query == key)),
    "written_only": Trial(corpora={"written": 1}),
}


@contextlib.contextmanager
def attention(attends: Callable | None) -> Iterator[None]:
    encode = Network._encode_sentences

    def restricted(network: Network, flags: Array, masks: Masks, mode: Mode) -> tuple:
        sentences = masks.features["sentences"]
        allowed = masks.same_example & attends(sentences[:, :, None], sentences[:, None])
        return encode(network, flags, masks._replace(same_example=allowed), mode)

    with mock.patch.object(Network, "_encode_sentences", restricted if attends else encode):
        yield


def without_lists() -> contextlib.AbstractContextManager:
    """Holds out the services that have a list slot, which pooled descriptions cannot track."""
    hold_out = dialogues.without_services

    def more(split: Split, patterns: list[str]) -> Split:
        lists = [f"^{name}$" for name, service in split.schema.items() if any(slot.is_list for slot in service.slots)]
        return hold_out(split, [*patterns, *lists])

    return mock.patch.object(dialogues, "without_services", more)


def command(*arguments: object) -> float:
    """The CPU minutes that it took."""
    start = time.process_time()
    app([str(each) for each in arguments], standalone_mode=False)
    return (time.process_time() - start) / 60


def run(trial: Trial, corpora: Path, out: Path) -> None:
    data = [
        f"--data={corpora / FOLDERS[name] if name in FOLDERS else name}:{share}"
        for name, share in trial.corpora.items()
    ]
    settings = [f"TRAIN_STEPS={trial.steps}", "BATCH_SIZE=2", "ACCUMULATE=1", "CHECKPOINT_PERIOD=10000"]
    settings += ["OnePassOptions.descriptions='pooled'"] * trial.pooled
    init = [f"--init={trial.init}"] if trial.init else []
    with attention(trial.attends), without_lists() if trial.pooled else contextlib.nullcontext():
        minutes = command("train", "onepass_general", *data, *init, *(f"--gin.{s}" for s in settings), f"--out={out}")
        command("export", out, "--out", out / "export")
    (out / "time.json").write_text(json.dumps({"cpu_minutes": minutes}))
    with (out / "scores.json").open("w") as scores, contextlib.redirect_stdout(scores):
        sets = (f"--data={corpora / 'unseen' / name}" for name in ("written", "sim", "kvret"))
        command("evaluate", out / "export", *sets, "--json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="+", choices=TRIALS)
    given = parser.parse_args()
    for name in given.trials:
        run(TRIALS[name], given.corpora, given.out / name)
