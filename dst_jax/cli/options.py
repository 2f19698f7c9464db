"""Arguments and options that several commands take."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dst_jax.core.files import path_of

CORPUS_HELP = "A corpus's name, folder or archive."
ModelPath = Annotated[
    Path,
    Argument(
        metavar="MODEL", parser=path_of, help="A run, the model folder inside one, general, or a Hugging Face name."
    ),
]
Corpus = Annotated[str, Option("--data", metavar="CORPUS", help=CORPUS_HELP)]
SplitName = Annotated[str, Option("--split", help="train, dev or test.", callback=lambda name: name.lower())]
Variant = Annotated[
    str | None, Option(help="v1 to v5 for SGD-X; transcript for DSTC2; a language, such as de, for WOZ.")
]
Dialogues = Annotated[int | None, Option(min=1, help="Use only this many, evenly spaced.")]
Bfloat16 = Annotated[bool, Option("--bfloat16", help="Faster on hardware that has this type, and not quite exact.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
ExactMatch = Annotated[bool, Option("--exact-match", help="The official scorer's exact matching, case included.")]
TextOnly = Annotated[bool, Option("--text-only", help="Hide the system's acts.")]
ChooseServices = Annotated[bool, Option("--choose-services", help="Hide which services each turn concerns.")]
WholeSchema = Annotated[
    bool, Option("--whole-schema", help="Hide which services each turn and each dialogue concerns.")
]
SchemaPath = Annotated[Path | None, Option(metavar="FILE", help="Default: the schema that the model was trained with.")]
AcrossTurn = Annotated[bool, Option("--across-turn", help="On SGD, take joint accuracy over a turn's frames together.")]


def show(report: dict[str, Any], as_json: bool, tabulate: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        tabulate(report)
