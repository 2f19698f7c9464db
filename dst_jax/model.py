"""A trained tracker, and the self-contained folder that stores it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import msgspec
from safetensors.numpy import save

from dst_jax import trackers
from dst_jax.corpora.schemas import read_schema
from dst_jax.dialogue import Dialogue, State
from dst_jax.errors import UserError
from dst_jax.files import read_json, read_versioned, write_bytes, write_json
from dst_jax.networks.pretrained import Architecture, load_tokenizer, read_safetensors
from dst_jax.networks.weights import Weights
from dst_jax.schema import Schema
from dst_jax.session import Session
from dst_jax.trackers.base import Tracker
from dst_jax.trackers.tracking import track

FORMAT_VERSION = 1
CONFIG, WEIGHTS, TOKENIZER, SCHEMA = "config.json", "model.safetensors", "tokenizer.json", "schema.json"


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
        dialogues: Sequence[Dialogue],
        schema: Schema | None = None,
        advance: Callable[[int], object] = lambda turns: None,
    ) -> list[list[State]]:
        """The state after each user turn of each dialogue. Labels in the dialogues are never read."""
        return track(self.tracker, self.weights, dialogues, schema or self.schema, advance)

    def session(self, schema: str | Path | None = None) -> Session:
        """A new conversation, under the given `schema.json` or the schema of training."""
        return Session(
            partial(self.tracker.predict, self.weights), read_schema(Path(schema)) if schema else self.schema
        )

    def save(self, folder: Path) -> None:
        """Within a run only the weights change, so replacing file by file always leaves a whole model."""
        tracker = self.tracker
        folder.mkdir(exist_ok=True)
        write_bytes(folder / TOKENIZER, tracker.tokenizer.to_str().encode())
        write_json(folder / SCHEMA, list(self.schema.values()))
        write_bytes(folder / WEIGHTS, save(jax.device_get(self.weights)))
        write_json(
            folder / CONFIG, Config(FORMAT_VERSION, tracker.options, tracker.architecture, _vocabulary_hash(tracker))
        )


def model_folder(path: str | Path) -> Path | None:
    """The model folder that `path` is, or holds as a run; None if it is neither."""
    for folder in (Path(path).expanduser() / "model", Path(path).expanduser()):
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
    config = read_versioned(folder / CONFIG, Config, FORMAT_VERSION)
    tracker = trackers.build(config.tracker, config.architecture, load_tokenizer(str(folder)))
    if _vocabulary_hash(tracker) != config.vocabulary_sha256:
        raise UserError(f"{folder / TOKENIZER} is not the tokenizer that the weights were trained with. Restore it.")
    weights = read_safetensors(folder / WEIGHTS)
    tracker.blueprint.check(weights, str(folder / WEIGHTS))
    return Model(tracker, jax.device_put(weights), read_schema(folder / SCHEMA))


def _vocabulary_hash(tracker: Tracker) -> str:
    return hashlib.sha256(msgspec.json.encode(tracker.tokenizer.get_vocab(), order="sorted")).hexdigest()
