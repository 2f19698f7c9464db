"""A trained tracker, and the self-contained folder that stores it."""

import codecs
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import msgspec
from safetensors.numpy import save

from dst_jax import trackers
from dst_jax.corpora.jsonl import WrittenDialogue, turns_of
from dst_jax.corpora.schemas import read_schema, schema_of
from dst_jax.dialogue import Dialogue, State, Turn
from dst_jax.errors import UserError
from dst_jax.files import (
    converted,
    is_remote,
    local,
    parse_json,
    path_of,
    read_json,
    read_versioned,
    write_bytes,
    write_json,
)
from dst_jax.migrations import upgraded_weights
from dst_jax.networks.layers import Shape
from dst_jax.networks.pretrained import Architecture, load_architecture, load_tokenizer, load_weights, read_safetensors
from dst_jax.networks.weights import Weights
from dst_jax.schema import Schema, Service, Slot
from dst_jax.session import Predict, Saved, Session
from dst_jax.trackers.base import History, Options, Tracker
from dst_jax.trackers.tracking import track

FORMAT_VERSION = 2
CONFIG, WEIGHTS, TOKENIZER, SCHEMA = "config.json", "model.safetensors", "tokenizer.json", "schema.json"
_ANY_SCHEMA = Schema.of([Service("service", (Slot("slot"),))])

SchemaLike = Schema | str | Path | Sequence[Any] | Mapping[str, Any]  # a schema.json, by its path or its contents


class Config(msgspec.Struct):
    format_version: int
    tracker: trackers.AnyOptions
    architecture: Architecture
    vocabulary_sha256: str


@dataclass(frozen=True)
class Model:
    tracker: Tracker
    weights: Weights
    schema: Schema  # the one it was trained with

    def track(
        self,
        dialogues: Sequence[Dialogue | Mapping[str, Any]],
        schema: SchemaLike | None = None,
        advance: Callable[[int], object] = lambda turns: None,
    ) -> list[list[State]]:
        """The state after each user turn of each dialogue, written as a line of a corpus. Labels are never read."""
        services = self.usable(schema)
        read = [_dialogue(dialogue, services, number) for number, dialogue in enumerate(dialogues, 1)]
        return track(self.tracker, self.weights, read, services, advance)

    def session(self, schema: SchemaLike | None = None, *, predict: Predict | None = None) -> Session:
        """A new conversation. A server gives it a `predict` that batches the turns of many."""
        return Session(self.tracker, predict or self.predict, self.usable(schema), saves_schema=schema is not None)

    def restore(self, saved: str | bytes, *, predict: Predict | None = None) -> Session:
        """The conversation that `session.to_json()` saved."""
        data = saved.encode(errors="replace") if isinstance(saved, str) else saved
        read = parse_json(data.removeprefix(codecs.BOM_UTF8), Saved, "The saved session")
        return self.session(read.schema, predict=predict).resume(read)

    def predict(self, histories: Sequence[History]) -> list[State]:
        return self.tracker.predict(self.weights, histories)

    def with_schema(self, schema: SchemaLike | None) -> "Model":
        """The same model with another default schema."""
        return replace(self, schema=self.usable(schema))

    def warm_up(self) -> None:
        """Compiles all that a turn can need, so that none waits for it."""
        self.tracker.warm_up(self.weights, History(_ANY_SCHEMA, [Turn("user", "hello")], []))

    def usable(self, schema: SchemaLike | None) -> Schema:
        """The given schema, or that of training. One with names that the tracker cannot have learned is refused."""
        if not self.schema:
            raise UserError("This model has not been trained on dialogues. Give it to `dst-jax train` as --init.")
        if schema is None:
            return self.schema
        services = _schema(schema)
        if not self.tracker.reads_schema and (new := sorted(_names(services) - _names(self.schema))):
            raise UserError(
                f"This tracker knows only the schema that it was trained with, which lacks {' '.join(new[0])!r}. "
                "Train it on the new schema, or use one that reads descriptions, such as onepass."
            )
        return services

    def save(self, folder: Path) -> None:
        """Within a run only the weights change, so replacing file by file always leaves a whole model."""
        tracker = self.tracker
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / TOKENIZER, tracker.tokenizer.to_str().encode())
        write_json(folder / SCHEMA, list(self.schema.values()))
        write_bytes(folder / WEIGHTS, save(jax.device_get(self.weights)))
        write_json(
            folder / CONFIG, Config(FORMAT_VERSION, tracker.options, tracker.architecture, _vocabulary_hash(tracker))
        )


def model_folder(path: str | Path) -> Path | None:
    """The model folder that `path` is, or holds as a run; None if it is neither."""
    for folder in (path_of(path) / "model", path_of(path)):
        if (folder / CONFIG).is_file() and "format_version" in read_json(folder / CONFIG, dict):
            return folder
    return None


def load(path: str | Path) -> Model:
    """Loads a run, or the `model` folder inside one."""
    folder = model_folder(path)
    if folder is None:
        raise UserError(
            f"{path} is not a trained model: neither it nor its `model` folder has a dst-jax {CONFIG}. "
            "Give the --out folder of a `dst-jax train` that has reached its first evaluation."
        )
    folder = local(folder)
    config = read_versioned(folder / CONFIG, Config, FORMAT_VERSION)
    tracker = trackers.build(config.tracker, config.architecture, load_tokenizer(str(folder)))
    if _vocabulary_hash(tracker) != config.vocabulary_sha256:
        raise UserError(f"{folder / TOKENIZER} is not the tokenizer that the weights were trained with. Restore it.")
    weights = upgraded_weights(read_safetensors(folder / WEIGHTS), config.format_version, tracker)
    tracker.blueprint.check(weights, str(folder / WEIGHTS))
    pretrained_only = read_json(folder / SCHEMA, list) == []
    return Model(tracker, jax.device_put(weights), Schema() if pretrained_only else read_schema(folder / SCHEMA))


def starting_point(options: Options, init: str, architecture: Shape | None = None) -> tuple[Tracker, Weights]:
    """A tracker, and the weights that a trained model or a Hugging Face one gives it.

    With an `architecture`, a Hugging Face model gives only its tokenizer.
    """
    if model_folder(init):
        model = load(init)
        alike = type(model.tracker.options) is type(options)
        given = {name: weight for name, weight in model.weights.items() if alike or name.startswith("backbone.")}
        return trackers.build(options, model.tracker.architecture, model.tracker.tokenizer), given
    source = str(local(init)) if is_remote(path_of(init)) else init
    tracker = trackers.build(options, architecture or load_architecture(source), load_tokenizer(source))
    if architecture:
        return tracker, {}
    given = {f"backbone.{name}": weight for name, weight in load_weights(source).items()}
    tracker.blueprint.check(given, init, prefix="backbone.")
    return tracker, given


def _vocabulary_hash(tracker: Tracker) -> str:
    return hashlib.sha256(msgspec.json.encode(tracker.tokenizer.get_vocab(), order="sorted")).hexdigest()


def _schema(given: SchemaLike) -> Schema:
    if isinstance(given, Schema):
        return given
    if isinstance(given, str | Path):
        return read_schema(path_of(given))
    return schema_of(converted(given, list[Service] | Service, "The schema"), "The schema")  # type: ignore[arg-type]


def _names(schema: Schema) -> set[tuple[str, str]]:
    return {(name, part.name) for name, service in schema.items() for part in service.slots}


def _dialogue(given: Dialogue | Mapping[str, Any], schema: Schema, number: int) -> Dialogue:
    if isinstance(given, Dialogue):
        return given
    written = converted(given, WrittenDialogue, f"Dialogue {number}")
    return Dialogue(str(number), tuple(turns_of(written.turns, schema, f"Dialogue {number}")))
