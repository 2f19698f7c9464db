"""Checks that batch, live and served states agree on real dialogues, and loads `dst-jax serve` with clients.

python benchmarks/serving.py MODEL CORPUS [DIALOGUES [CLIENTS]]

It reads the server's memory from /proc, so it needs Linux.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import dst_jax
from dst_jax.core.dialogue import Dialogue
from dst_jax.core.schema import Schema
from dst_jax.data import open_corpus
from dst_jax.runtime import process

States = list[dict[str, Any]]
Command = Sequence[str | Path]
COMMAND = (sys.executable, "-m", "dst_jax")


def exchanges(dialogue: Dialogue) -> list[list[dict[str, Any]]]:
    """Each user turn with the system turns before it, as a client would send them."""
    turns, ends = msgspec.to_builtins(dialogue.unlabelled().turns), dialogue.user_indices
    return [list(turns[start + 1 : end + 1]) for start, end in zip([-1, *ends], ends, strict=False)]


def offered(dialogue: Dialogue, schema: Schema) -> Schema:
    return Schema.of(schema[name] for name in dialogue.services or schema)


def megabytes(process: subprocess.Popen[str]) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 // 10**6


@contextmanager
def serving(model: str, command: Command = COMMAND) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """A server that is listening, and its port."""
    with subprocess.Popen([*command, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            yield server, int(next(line for line in server.stderr if "Serving on" in line).rpartition(":")[2])
        finally:
            server.terminate()


def served(
    model: str, dialogues: list[Dialogue], schema: Schema, clients: int, command: Command = COMMAND
) -> tuple[list[States], dict[str, Any]]:
    with serving(model, command) as (server, port):
        seconds, memory = [], []

        def converse(dialogue: Dialogue) -> States:
            connection, states = HTTPConnection("127.0.0.1", port), []
            carried: dict[str, Any] = {"schema": list(offered(dialogue, schema).values())}
            for turns in exchanges(dialogue):
                began = time.perf_counter()
                connection.request("POST", "/track", msgspec.json.encode({"turns": turns, **carried}))
                answer = json.load(connection.getresponse())
                seconds.append(time.perf_counter() - began)
                states.append(answer["state"])
                carried = {"session": answer["session"]}
            memory.append(megabytes(server))
            return states

        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            states = list(pool.map(converse, dialogues))
        rate = len(seconds) / (time.perf_counter() - began)
    quarters = [max(part.tolist()) for part in np.array_split(memory, 4)]
    return states, {"turns_per_second": round(rate, 1), **latencies(seconds), "megabytes_by_quarter": quarters}


def latencies(seconds: list[float]) -> dict[str, int]:
    return {"turns": len(seconds)} | {f"p{p}_ms": round(1000 * np.percentile(seconds, p)) for p in (50, 99)}


def main(path: str, corpus: str, count: str = "220", clients: str = "32") -> None:
    process.configure()
    model, split = dst_jax.load(path), open_corpus(corpus).split("dev")
    dialogues = split.spaced(int(count)).dialogues
    batch = [[state.to_dict() for state in states] for states in model.track(dialogues, split.schema)]
    live, seconds = [], []
    for dialogue in dialogues:
        session = model.session(offered(dialogue, split.schema))
        live.append([])
        for turns in exchanges(dialogue):
            began = time.perf_counter()
            live[-1].append(session.extend(turns).to_dict())
            seconds.append(time.perf_counter() - began)
    answers, load = served(path, dialogues, split.schema, int(clients))
    differing = sum(not a == b == c for a, b, c in zip(batch, live, answers, strict=True))
    print(json.dumps({"dialogues": len(batch), "differing": differing, "live": latencies(seconds), "served": load}))


if __name__ == "__main__":
    main(*sys.argv[1:])
