"""Gathers what `dst-jax report` shows: each run's log, and its predictions for one split."""

from collections.abc import Sequence
from pathlib import Path

from dst_jax.cli.configuration import configure
from dst_jax.core.errors import UserError
from dst_jax.core.files import write_bytes
from dst_jax.data import Corpus, open_corpus
from dst_jax.data.corpus import spaced
from dst_jax.data.mixtures import weighted
from dst_jax.data.predictions import read_predictions
from dst_jax.report import examine, render
from dst_jax.runtime.evaluation import Condition, predict
from dst_jax.runtime.storage import describe, load
from dst_jax.scoring.results import protocol_for, signature
from dst_jax.training.metrics import read_records


def write_report(
    out: Path,
    runs: Sequence[Path],
    *,
    data: str | None,
    variant: str | None,
    split_name: str,
    dialogues: int | None,
    predictions: Sequence[Path],
    condition: Condition,
) -> None:
    if out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir():
        raise UserError(f"--out is {out}. Give a name that ends in .html, in a folder that exists.")
    if predictions and len(predictions) != len(runs):
        raise UserError(
            f"There are {len(runs)} runs and {len(predictions)} --predictions. Give one for each, in order."
        )
    names = [run.name for run in runs] if len({run.name for run in runs} - {""}) == len(runs) else list(map(str, runs))
    schemas, records = zip(*map(describe, runs), strict=True)
    logs = {name: read_records(run) for name, run in zip(names, runs, strict=True)}
    trackers = [index for index, schema in enumerate(schemas) if schema]
    if not trackers:
        return write_bytes(out, render(logs, {}, None, "", "").encode())

    corpus = open_corpus(data, variant) if data else _corpus_of(runs[trackers[0]], variant)
    whole = corpus.split(split_name)
    split, findings = whole.spaced(dialogues), {}
    for index in trackers:
        if predictions:
            states = spaced(read_predictions(predictions[index], whole), dialogues)
        else:
            states = predict(load(runs[index]), split, condition)
        findings[names[index]] = examine(split, states, records[index])
    signed = signature(split, protocol_for(split), "" if predictions else condition.describe(split))
    return write_bytes(out, render(logs, findings, split, corpus.format, signed).encode())


def _corpus_of(run: Path, variant: str | None) -> Corpus:
    try:
        data = configure([run / "config.gin"], {}, run)[0].data
        first = data.corpus if isinstance(data.corpus, str) else (data.corpus or [""])[0]
        return open_corpus(weighted(first)[0], variant or getattr(data, "variant", None))
    except UserError as error:
        raise UserError(f"{error}\nThe corpus that {run} trained on was not found. Name one with --data.") from None
