"""Times each command and pipeline on an input and on ten times as much, in CPU seconds. Pin it to one core.

DST_JAX_TEST_DATA=... taskset -c 0 python benchmarks/commands.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import seqio

from dst_jax import pretraining, tasks, trackers
from dst_jax.networks.pretrained import load_architecture, load_tokenizer
from dst_jax.runtime import process
from dst_jax.trackers.golomb import GolombOptions
from dst_jax.trackers.onepass import OnePassOptions
from dst_jax.trackers.seq2seq import Seq2SeqOptions
from dst_jax.training.datasets.dialogues import Data
from dst_jax.training.datasets.prose import Prose
from dst_jax.training.input_pipeline import Batches, Batching

DATA = Path(os.environ["DST_JAX_TEST_DATA"])
T5, BERT = "google-t5/t5-small", "sentence-transformers/all-MiniLM-L6-v2"
FIRST_ANSWER = "import dst_jax, sys; dst_jax.load(sys.argv[1]).session().update('A table in Oslo, please')"


def command(*arguments: Any) -> dict[str, float]:
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return {"seconds": round(usage.ru_utime + usage.ru_stime, 2)}


def dst_jax(*arguments: Any) -> dict[str, float]:
    return command("-m", "dst_jax", *arguments)


def sgd_dev(folder: Path, count: int) -> Path:
    """Makes a copy of SGD with `count` dev dialogues."""
    for split in ("train", "dev"):
        (folder / split).mkdir(parents=True)
        shutil.copy(DATA / "sgd" / split / "schema.json", folder / split)
    files = sorted((DATA / "sgd/dev").glob("dialogues_*.json"))
    dialogues = [dialogue for file in files for dialogue in json.loads(file.read_bytes())]
    (folder / "dev/dialogues_001.json").write_text(json.dumps(dialogues[:: len(dialogues) // count][:count]))
    return folder


def data_commands(scratch: Path) -> Iterator[tuple[str, Any]]:
    yield "--help", dst_jax("--help")
    yield "recipes", dst_jax("recipes")
    yield "recipes NAME", dst_jax("recipes", "onepass_general")
    for count in (200, 2000):
        corpus = sgd_dev(scratch / str(count), count)
        gold = ["--data", corpus, "--predictions", corpus / "dev"]
        yield f"data, {count} dialogues", dst_jax("data", corpus)
        yield f"convert, {count} dialogues", dst_jax("convert", corpus, "--to", "jsonl", "--out", f"{corpus}.converted")
        yield f"score, {count} dialogues", dst_jax("score", *gold)
        copy = shutil.copytree(corpus / "dev", f"{corpus}.copy")
        yield f"compare, {count} dialogues", dst_jax("compare", corpus / "dev", copy, "--data", corpus)
        yield f"report, {count} dialogues", dst_jax("report", "general", *gold, "--out", scratch / "report.html")


def model_commands(scratch: Path) -> Iterator[tuple[str, Any]]:
    yield "export", dst_jax("export", "general", "--out", scratch / "export")
    (scratch / "turn.jsonl").write_text('{"turns": [{"speaker": "user", "text": "A table in Oslo, please"}]}')
    for runtime, model in (("JAX", "general"), ("export", scratch / "export")):
        for attempt in ("first", "again"):
            yield f"{runtime}: track one turn, {attempt}", dst_jax("track", model, scratch / "turn.jsonl")
        yield f"{runtime}: load to first answer, from Python", command("-c", FIRST_ANSWER, model)
        for count in (12, 12, 120):  # the first fills the compilation cache
            given = "--data", DATA / "unseen/written", "--dialogues", count
            yield f"{runtime}: evaluate, {count} dialogues", dst_jax("evaluate", model, *given)


def rates(examples: Callable[[], int], first: int) -> list[int]:
    """Examples per second, over `first` examples and then over ten times as many."""
    measured = []
    for wanted in (first, 10 * first):
        start, count = time.process_time(), 0
        while count < wanted:
            count += examples()
        measured.append(round(count / (time.process_time() - start)))
    return measured


def packed(options: Any, init: str, source: Any) -> list[int]:
    tracker = trackers.build(options, load_architecture(init), load_tokenizer(init))
    batches = Batches(source.load(tracker).records, tracker.streams, Batching(2, 512), seed=0)
    batches.seek([50, 0])  # skip the records sampled for the batch shape, whose tokens are cached

    def block() -> int:
        """Consumes one block's batches, which also builds the next block. Returns the number of examples."""
        number, count = batches.position()[0], 0
        while batches.position()[0] == number:
            count += next(batches)[tracker.streams[0]]["segments"].max(axis=1).sum()
        return count

    return rates(block, 300)


def pipelines() -> Iterator[tuple[str, Any]]:
    process.configure()  # as `dst-jax train` does
    sgd, multiwoz = Data(str(DATA / "sgd")), Data(str(DATA / "multiwoz21-normalised"))
    yield "onepass, SGD", packed(OnePassOptions(), BERT, sgd)
    yield "onepass sentences, written", packed(OnePassOptions(descriptions="sentences"), T5, Data("written"))
    yield "golomb, SGD", packed(GolombOptions(), BERT, sgd)
    yield "seq2seq, MultiWOZ", packed(Seq2SeqOptions(), T5, multiwoz)
    for objective in (pretraining.SpanCorruption(), pretraining.PrefixLM(), pretraining.GapSentences()):
        yield type(objective).__name__, packed(Seq2SeqOptions(), T5, Prose(str(DATA / "prose"), [objective]))
    tasks.register_corpus("timed", multiwoz.corpus)
    stream = iter(seqio.get_mixture_or_task("timed").get_dataset({"inputs": 512, "targets": 256}, shuffle=False))
    next(stream)
    yield "seqio, MultiWOZ", rates(lambda: len(list(islice(stream, 100))), 500)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, figures in chain(data_commands(Path(folder)), model_commands(Path(folder))):
            print(name, figures, flush=True)
    for name, figures in pipelines():
        print(name, figures, "examples a second", flush=True)
