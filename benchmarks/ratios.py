"""Times dst-jax beside CTranslate2 and Transformers. `make bench` runs it, and docs/speed.md has the method."""

import argparse
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import race_decoding
import race_encoders
import race_training
from timing import Peer

from dst_jax.data import open_corpus
from dst_jax.runtime import process

RACES = ("turns", "evaluate", "encoders", "training", "bfloat16")
MULTIWOZ, SGD = "multiwoz21-normalised", "sgd"
QUICK_MODEL, QUICK_STEPS = Path("runs/bench"), 300


def quick_model(corpus: Path) -> Path:
    """Trains the default benchmark model, or reuses it if it exists."""
    train = ["train", "t5_small_multiwoz", "--data", corpus, "--out", QUICK_MODEL, f"--gin.TRAIN_STEPS={QUICK_STEPS}"]
    subprocess.run([sys.executable, "-m", "dst_jax", *map(str, train), "--gin.DEV_DIALOGUES=4"], check=True)
    return QUICK_MODEL


def training(peers: Path, corpus: Path, dtype: str) -> dict[str, Any]:
    return race_training.ratios(Peer(peers), str(corpus), dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the Python that has peers.txt installed")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", type=Path, help=f"a run of t5_small_multiwoz; by default, of {QUICK_STEPS} steps")
    parser.add_argument("--races", nargs="+", choices=RACES, default=RACES)
    arguments, data = parser.parse_args(), Path(os.environ.get("DST_JAX_TEST_DATA", ""))
    if not all((data / corpus).is_dir() for corpus in (MULTIWOZ, SGD)):
        sys.exit(f"Set DST_JAX_TEST_DATA to a folder that holds {MULTIWOZ}/ and {SGD}/.")
    peer, details = Peer(arguments.peers), {}
    for name in ("turns", "evaluate"):
        if name in arguments.races:
            run, dev = arguments.model or quick_model(data / MULTIWOZ), open_corpus(data / MULTIWOZ).split("dev")
            details |= race_decoding.ratios(peer, run, dev.dialogues[::5], live_turns=name == "turns")
    if "encoders" in arguments.races:
        details |= race_encoders.ratios(peer, open_corpus(data / SGD).split("dev"))
    for name, dtype in (("training", "float32"), ("bfloat16", "bfloat16")):
        if name in arguments.races:
            # As in `dst-jax train`, the allocator must be set up before JAX starts, so this takes a new process.
            with ProcessPoolExecutor(1, get_context("spawn"), process.configure) as fresh:
                details |= fresh.submit(training, arguments.peers, data / MULTIWOZ, dtype).result()
    ratios = {key: figures["ratio"]["median"] for key, figures in details.items()}
    machine = {"platform": platform.platform(), "jax": version("jax")} | peer.describe()
    arguments.out.write_text(json.dumps(ratios | {"details": details, "machine": machine}, indent=2) + "\n")
    print(json.dumps(ratios, indent=2))


if __name__ == "__main__":
    main()
