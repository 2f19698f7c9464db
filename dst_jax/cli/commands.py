"""Arguments in, results out. Each command imports what it needs, so that `data` and `score` never load JAX."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dst_jax.errors import UserError

app = typer.Typer(
    help="Train, score and run dialogue state trackers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CORPUS_HELP = "A corpus's name, folder or archive."
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A run, or the model folder inside one.")]
Corpus = Annotated[str, Option("--data", metavar="CORPUS", help=CORPUS_HELP)]
SplitName = Annotated[str, Option("--split", help="train, dev or test.", callback=lambda name: name.lower())]
Variant = Annotated[str | None, Option(help="v1 to v5 for SGD-X; transcript for DSTC2.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
ExactMatch = Annotated[bool, Option("--exact-match", help="The official scorer's exact matching, case included.")]
AcrossTurn = Annotated[bool, Option("--across-turn", help="On SGD, take joint accuracy over a turn's frames together.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(
    arguments: Annotated[
        list[str],
        Argument(metavar="RECIPE [OVERLAY...] [--gin.NAME=VALUE...]", help="Shipped names or gin files, in order."),
    ],
    out: Annotated[Path, Option(metavar="RUN", help="The run's folder. The same command resumes it.")],
    data: Annotated[str | None, Option(metavar="CORPUS", help=f"{CORPUS_HELP} Default: the recipe's.")] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="A trained model, or a Hugging Face name or folder.")
    ] = None,
) -> None:
    """Train a tracker, or resume its run."""
    from dst_jax import recipes, runtime

    overrides = {}
    for argument in (argument for argument in arguments if argument.startswith("-")):
        name, equals, value = argument.removeprefix("--gin.").partition("=")
        if not argument.startswith("--gin.") or not equals:
            raise UserError(f"{argument} is not an option of train. Write a setting as --gin.NAME=VALUE.")
        overrides[name] = value
    overrides |= {name: repr(value) for name, value in (("DATA", data), ("INIT", init)) if value is not None}
    files = [recipes.find(argument) for argument in arguments if not argument.startswith("-")]
    if not files:
        raise UserError("Name a recipe to train. `dst-jax recipes` lists them.")
    runtime.configure()
    from dst_jax.configuration import configure

    experiment, config = configure(files, overrides)
    experiment.run(out, config)
    print(f"The model is in {out / 'model'}.", file=sys.stderr)


@app.command()
def evaluate(
    model: ModelPath,
    data: Corpus,
    split: SplitName = "dev",
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Write the predictions here.")] = None,
    variant: Variant = None,
    text_only: Annotated[bool, Option("--text-only", help="Hide the system's acts.")] = False,
    choose_services: Annotated[
        bool, Option("--choose-services", help="Hide which services each turn concerns.")
    ] = False,
    exact_match: ExactMatch = False,
    across_turn: AcrossTurn = False,
    as_json: AsJson = False,
) -> None:
    """Track a split and score the result."""
    from dst_jax import runtime
    from dst_jax.cli import tables
    from dst_jax.corpora import open_corpus
    from dst_jax.corpora.predictions import check_destination, write_predictions
    from dst_jax.results import protocol_for, results

    gold = open_corpus(data, variant).split(split)
    if predictions:
        check_destination(predictions)
    runtime.configure()
    from dst_jax.evaluation import Condition, predict
    from dst_jax.model import load

    loaded, condition = load(model), Condition(acts=not text_only, services=not choose_services)
    states = predict(loaded, gold, condition)
    if predictions:
        write_predictions(predictions, gold, states)
    protocol = protocol_for(gold, exact_match=exact_match, across_turn=across_turn)
    report = results(gold, states, protocol, condition.describe(gold)) | {"#COUNTS": dict(loaded.tracker.counts)}
    _show(report, as_json, lambda report: tables.scores(report, gold))


@app.command()
def score(
    data: Corpus,
    predictions: Annotated[Path, Option(metavar="PATH", help="A file or folder, in SGD's layout or JSON Lines.")],
    split: SplitName = "dev",
    variant: Variant = None,
    exact_match: ExactMatch = False,
    across_turn: AcrossTurn = False,
    as_json: AsJson = False,
) -> None:
    """Score any tool's predictions."""
    from dst_jax.cli import tables
    from dst_jax.corpora import open_corpus
    from dst_jax.corpora.predictions import read_predictions
    from dst_jax.results import protocol_for, results

    gold = open_corpus(data, variant).split(split)
    protocol = protocol_for(gold, exact_match=exact_match, across_turn=across_turn)
    report = results(gold, read_predictions(predictions, gold), protocol)
    _show(report, as_json, lambda report: tables.scores(report, gold))


@app.command("data")
def check_data(
    corpus: Annotated[str, Argument(metavar="CORPUS", help=CORPUS_HELP)],
    variant: Variant = None,
    as_json: AsJson = False,
) -> None:
    """Check and summarise a corpus. A named one is downloaded."""
    from dst_jax.cli import tables
    from dst_jax.corpora import open_corpus
    from dst_jax.corpora.summary import summarise

    _show(summarise(open_corpus(corpus, variant)), as_json, tables.summary)


@app.command("recipes")
def list_recipes(as_json: AsJson = False) -> None:
    """List the shipped recipes, with what each needs and reaches."""
    from dst_jax import recipes
    from dst_jax.cli import tables

    _show({name: recipes.describe(path) for name, path in recipes.shipped().items()}, as_json, tables.recipes)


@app.command()
def track(
    model: ModelPath,
    file: Annotated[Path, Argument(metavar="FILE", help="Dialogues as JSON Lines; states are not needed.")],
    schema: Annotated[Path | None, Option(help="Default: the schema that the model was trained with.")] = None,
    as_text: Annotated[bool, Option("--text", help="Show turns and changes, as on a terminal.")] = False,
    as_lines: Annotated[bool, Option("--jsonl", help="Print JSON Lines, as into a pipe or a file.")] = False,
) -> None:
    """Track a file of dialogues."""
    from dst_jax import runtime
    from dst_jax.cli import tables
    from dst_jax.corpora import jsonl
    from dst_jax.corpora.schemas import read_schema

    runtime.configure()
    from dst_jax.model import load

    loaded = load(model)
    services = read_schema(schema) if schema else loaded.schema
    dialogues = jsonl.read_dialogues(file, services)
    if not dialogues:
        raise UserError(
            f'{file} holds no dialogue. Write one a line, as {{"turns": [{{"speaker": ..., "text": ...}}]}}.'
        )
    for dialogue, states in zip(dialogues, loaded.track(dialogues, services), strict=True):
        if as_text or (sys.stdout.isatty() and not as_lines):
            tables.dialogue(dialogue.with_states(states))
        else:
            sys.stdout.buffer.write(jsonl.encode(dialogue.with_states(states)))


def _show(report: dict[str, Any], as_json: bool, tabulate: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        tabulate(report)
