"""The `evaluate`, `score` and `report` commands."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dst_jax.cli.options import (
    CORPUS_HELP,
    AcrossTurn,
    AsJson,
    Bfloat16,
    ChooseServices,
    Corpus,
    Dialogues,
    ExactMatch,
    ModelPath,
    SplitName,
    TextOnly,
    Variant,
    WholeSchema,
    show,
)
from dst_jax.core.errors import UserError
from dst_jax.core.files import path_of


def evaluate(
    model: ModelPath,
    data: Annotated[list[str], Option(metavar="CORPUS", help=f"{CORPUS_HELP} Repeat it for a row for each.")],
    split: SplitName = "dev",
    dialogues: Dialogues = None,
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Write the predictions here.")] = None,
    variant: Variant = None,
    text_only: TextOnly = False,
    choose_services: ChooseServices = False,
    whole_schema: WholeSchema = False,
    exact_match: ExactMatch = False,
    across_turn: AcrossTurn = False,
    bfloat16: Bfloat16 = False,
    as_json: AsJson = False,
) -> None:
    """Track a split and score the result."""
    from dst_jax.cli import tables
    from dst_jax.data import open_corpus
    from dst_jax.data.predictions import check_destination, write_predictions
    from dst_jax.runtime import process
    from dst_jax.scoring.results import protocol_for, results

    splits = [open_corpus(name, variant).split(split).spaced(dialogues) for name in data]
    if predictions and len(splits) > 1:
        raise UserError("--predictions takes the predictions for one corpus. Give one --data.")
    if predictions and dialogues:
        raise UserError("--predictions takes the predictions for a whole split. Leave out --dialogues.")
    if predictions:
        check_destination(predictions)
    process.configure()
    from dst_jax.runtime.evaluation import Condition, predict
    from dst_jax.runtime.storage import load

    loaded, reports = load(model, bfloat16=bfloat16), {}
    condition = Condition(acts=not text_only, services=not choose_services, whole_schema=whole_schema)
    for name, gold in zip(data, splits, strict=True):
        loaded.tracker.counts.clear()
        states = predict(loaded, gold, condition)
        if predictions:
            write_predictions(predictions, gold, states)
        protocol = protocol_for(gold, exact_match=exact_match, across_turn=across_turn)
        reports[name] = results(gold, states, protocol, condition.describe(gold), loaded.trained_on)
        reports[name]["#COUNTS"] = dict(loaded.tracker.counts)
    if len(splits) > 1:
        show(reports, as_json, tables.corpora)
    else:
        show(reports[data[0]], as_json, lambda report: tables.scores(report, splits[0]))


def score(
    data: Corpus,
    predictions: Annotated[Path, Option(metavar="PATH", help="A file or folder, in any layout of predictions.")],
    split: SplitName = "dev",
    variant: Variant = None,
    exact_match: ExactMatch = False,
    across_turn: AcrossTurn = False,
    as_json: AsJson = False,
) -> None:
    """Score any tool's predictions."""
    from dst_jax.cli import tables
    from dst_jax.data import open_corpus
    from dst_jax.data.predictions import read_predictions
    from dst_jax.scoring.results import protocol_for, results

    gold = open_corpus(data, variant).split(split)
    protocol = protocol_for(gold, exact_match=exact_match, across_turn=across_turn)
    report = results(gold, read_predictions(predictions, gold, allow_invented=True), protocol)
    del report["#CONFIDENT_VALUES"]  # predictions on disk have no confidences
    show(report, as_json, lambda report: tables.scores(report, gold))


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", parser=path_of, help="The rest are compared with the first.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    data: Annotated[str | None, Option(metavar="CORPUS", help=f"{CORPUS_HELP} Default: the first run's.")] = None,
    split: SplitName = "dev",
    dialogues: Dialogues = None,
    predictions: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="What `evaluate` wrote, once for each run, to save tracking again."),
    ] = None,
    variant: Variant = None,
    text_only: TextOnly = False,
    choose_services: ChooseServices = False,
    whole_schema: WholeSchema = False,
) -> None:
    """Write a page of curves, scores and errors."""
    from dst_jax.runtime import process

    process.configure()
    from dst_jax.cli.reporting import write_report
    from dst_jax.runtime.evaluation import Condition

    write_report(
        out,
        runs,
        data=data,
        variant=variant,
        split_name=split,
        dialogues=dialogues,
        predictions=predictions or [],
        condition=Condition(acts=not text_only, services=not choose_services, whole_schema=whole_schema),
    )
    print(f"The report is in {out}.", file=sys.stderr)
