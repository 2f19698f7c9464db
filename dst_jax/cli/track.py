"""The `track` and `serve` commands."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dst_jax.cli.options import (
    Bfloat16,
    ModelPath,
    SchemaPath,
)
from dst_jax.core.errors import UserError


def track(
    model: ModelPath,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Dialogues as JSON Lines or a JSON array, with or without states.")
    ] = None,
    schema: SchemaPath = None,
    as_text: Annotated[bool, Option("--text", help="Show turns and changes, as on a terminal.")] = False,
    as_lines: Annotated[bool, Option("--jsonl", help="Print JSON Lines, as into a pipe or a file.")] = False,
    now: Annotated[
        str | None,
        Option(metavar="TIME", help="Such as 2027-01-04T12:00, for dialogues that do not say when they were."),
    ] = None,
    locale: Annotated[str | None, Option(help="Such as en-GB, for dates, numbers and phone numbers.")] = None,
    bfloat16: Bfloat16 = False,
) -> None:
    """Track a file of dialogues, or a conversation that you type."""
    from dst_jax.cli import tables
    from dst_jax.data import jsonl
    from dst_jax.data.annotation import annotated
    from dst_jax.data.logs import records_of, with_turns
    from dst_jax.runtime import process

    process.configure()
    from dst_jax.cli.prompt import converse
    from dst_jax.runtime.storage import load

    loaded = load(model, bfloat16=bfloat16).with_schema(schema)
    if file is None:
        if sys.stdin.isatty():
            print("Starting.", file=sys.stderr)
            loaded.warm_up()
        converse(loaded, now, locale)
        return
    records = list(map(with_turns, records_of(file)))
    dialogues = [jsonl.dialogue_of(record, loaded.schema) for record in records]
    if not dialogues:
        raise UserError(
            f'{file} holds no dialogue. Write one a line, as {{"turns": [{{"speaker": ..., "text": ...}}]}}.'
        )
    as_text = as_text or (sys.stdout.isatty() and not as_lines)
    tracked = loaded.track(dialogues, now=now, locale=locale)
    for (_, _, record), dialogue, states in zip(records, dialogues, tracked, strict=True):
        if as_text:
            tables.dialogue(dialogue.with_states(states))
        else:
            sys.stdout.buffer.write(annotated(record, dialogue, states))
    if not as_text and (kept := sum(turn.state is not None for each in dialogues for turn in each.turns)):
        print(f'{kept} turn(s) keep their own state, and have the tracker\'s as "predicted_state".', file=sys.stderr)


def serve(
    model: ModelPath,
    schema: SchemaPath = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. The server asks for no password.")] = "127.0.0.1",
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Let pages of this site call the server. It may be repeated.")
    ] = None,
    bfloat16: Bfloat16 = False,
) -> None:
    """Serve a tracker over HTTP, with a playground."""
    from dst_jax import serving
    from dst_jax.runtime import process
    from dst_jax.runtime.storage import load

    process.configure()
    serving.serve(load(model, bfloat16=bfloat16).with_schema(schema), host, port, allow_origin or ())
