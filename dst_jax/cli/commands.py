"""Arguments in, results out. Each command imports what it needs, so that `data` and `score` never load JAX."""

import json
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dst_jax.errors import UserError
from dst_jax.files import path_of

app = typer.Typer(
    help="Train, score and run dialogue state trackers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CORPUS_HELP = "A corpus's name, folder or archive."
ModelPath = Annotated[Path, Argument(metavar="MODEL", parser=path_of, help="A run, or the model folder inside one.")]
Corpus = Annotated[str, Option("--data", metavar="CORPUS", help=CORPUS_HELP)]
SplitName = Annotated[str, Option("--split", help="train, dev or test.", callback=lambda name: name.lower())]
Variant = Annotated[str | None, Option(help="v1 to v5 for SGD-X; transcript for DSTC2.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
ExactMatch = Annotated[bool, Option("--exact-match", help="The official scorer's exact matching, case included.")]
TextOnly = Annotated[bool, Option("--text-only", help="Hide the system's acts.")]
ChooseServices = Annotated[bool, Option("--choose-services", help="Hide which services each turn concerns.")]
SchemaPath = Annotated[Path | None, Option(metavar="FILE", help="Default: the schema that the model was trained with.")]
AcrossTurn = Annotated[bool, Option("--across-turn", help="On SGD, take joint accuracy over a turn's frames together.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(
    arguments: Annotated[
        list[str],
        Argument(metavar="RECIPE [OVERLAY...] [--gin.NAME=VALUE...]", help="Shipped names or gin files, in order."),
    ],
    out: Annotated[Path, Option(metavar="RUN", parser=path_of, help="The run's folder. The same command resumes it.")],
    data: Annotated[
        str | None,
        Option(metavar="CORPUS", help=f"{CORPUS_HELP} Or prose, tfds:NAME or seqio:NAME. Default: the recipe's."),
    ] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="A trained model, or a Hugging Face name or folder.")
    ] = None,
    distributed: Annotated[
        bool, Option("--distributed", help="Join the other hosts of a TPU pod or a Slurm job, which JAX finds.")
    ] = False,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Or join hosts by the first's address.")
    ] = None,
    hosts: Annotated[int | None, Option(min=1, help="With --coordinator: how many hosts there are.")] = None,
    host_index: Annotated[int | None, Option(min=0, help="With --coordinator: this one's, from 0.")] = None,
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
    if init:
        overrides["Experiment.architecture"] = "None"  # even a recipe that starts at random starts from `init`
    files = [recipes.find(argument) for argument in arguments if not argument.startswith("-")]
    if not files:
        raise UserError("Name a recipe to train. `dst-jax recipes` lists them.")
    if len({coordinator is None, hosts is None, host_index is None}) > 1 or (host_index or 0) >= (hosts or 1):
        raise UserError("Give --coordinator, --hosts and a --host-index below it together, or none of them.")
    runtime.configure()
    from dst_jax.hosts import joined

    with joined(coordinator, hosts, host_index) if distributed or coordinator else nullcontext():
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
    text_only: TextOnly = False,
    choose_services: ChooseServices = False,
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
    from dst_jax.storage import load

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
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Dialogues as JSON Lines, with or without states.")
    ] = None,
    schema: SchemaPath = None,
    as_text: Annotated[bool, Option("--text", help="Show turns and changes, as on a terminal.")] = False,
    as_lines: Annotated[bool, Option("--jsonl", help="Print JSON Lines, as into a pipe or a file.")] = False,
) -> None:
    """Track a file of dialogues, or a conversation that you type."""
    from dst_jax import runtime
    from dst_jax.cli import tables
    from dst_jax.corpora import jsonl

    runtime.configure()
    from dst_jax.cli.prompt import converse
    from dst_jax.storage import load

    loaded = load(model).with_schema(schema)
    if file is None:
        if sys.stdin.isatty():
            print("Compiling.", file=sys.stderr)
            loaded.warm_up()
        converse(loaded)
        return
    dialogues = jsonl.read_dialogues(file, loaded.schema)
    if not dialogues:
        raise UserError(
            f'{file} holds no dialogue. Write one a line, as {{"turns": [{{"speaker": ..., "text": ...}}]}}.'
        )
    for dialogue, states in zip(dialogues, loaded.track(dialogues), strict=True):
        if as_text or (sys.stdout.isatty() and not as_lines):
            tables.dialogue(dialogue.with_states(states))
        else:
            sys.stdout.buffer.write(jsonl.encode(dialogue.with_states(states)))


@app.command()
def serve(
    model: ModelPath,
    schema: SchemaPath = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. The server asks for no password.")] = "127.0.0.1",
) -> None:
    """Serve a tracker over HTTP, with a playground."""
    from dst_jax import runtime, serving
    from dst_jax.storage import load

    runtime.configure()
    serving.serve(load(model).with_schema(schema), host, port)


@app.command()
def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", parser=path_of, help="The rest are compared with the first.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    data: Annotated[str | None, Option(metavar="CORPUS", help=f"{CORPUS_HELP} Default: the first run's.")] = None,
    split: SplitName = "dev",
    dialogues: Annotated[int | None, Option(min=1, help="Use only this many, evenly spaced.")] = None,
    predictions: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="What `evaluate` wrote, once for each run, to save tracking again."),
    ] = None,
    variant: Variant = None,
    text_only: TextOnly = False,
    choose_services: ChooseServices = False,
) -> None:
    """Write a page of curves, scores and errors."""
    from dst_jax import runtime

    runtime.configure()
    from dst_jax.cli.reporting import write_report
    from dst_jax.evaluation import Condition

    write_report(
        out,
        runs,
        data=data,
        variant=variant,
        split_name=split,
        dialogues=dialogues,
        predictions=predictions or [],
        condition=Condition(acts=not text_only, services=not choose_services),
    )
    print(f"The report is in {out}.", file=sys.stderr)


def _show(report: dict[str, Any], as_json: bool, tabulate: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        tabulate(report)
