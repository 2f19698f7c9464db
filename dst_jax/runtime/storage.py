"""The self-contained folder that stores a model."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from dst_jax import trackers
from dst_jax.core.errors import UserError
from dst_jax.core.files import is_remote, local, path_of, read_json, read_versioned, write_bytes, write_json
from dst_jax.core.schema import Schema, Service
from dst_jax.data.provenance import Provenance, Source
from dst_jax.data.schemas import stored_schema
from dst_jax.networks.configs import Architecture, NetworkConfig, Weights
from dst_jax.networks.pretrained import load_architecture, load_tokenizer, load_weights
from dst_jax.runtime import hub
from dst_jax.runtime.differences import difference, restored
from dst_jax.runtime.graph_file import GRAPH, GRAPH_WEIGHTS, read_graph, write_graph
from dst_jax.runtime.migrations import upgraded_weights
from dst_jax.runtime.model import Model
from dst_jax.runtime.weights_file import check_finite, read_weights, write_weights
from dst_jax.trackers.base import History, Options, Tracker
from dst_jax.trackers.onepass.exported import ExportedOnePass

FORMAT_VERSION = 3
READY_MADE = {"general": Path(__file__).parent.with_name("general")}
SPARE_TOKENS = 128  # an embedding may be padded to a round size
CONFIG, WEIGHTS, TOKENIZER, SCHEMA = "config.json", "model.safetensors", "tokenizer.json", "schema.json"

Precision = Literal["int8", "float32"]


class Export(msgspec.Struct):
    precision: Precision
    sha256: dict[str, str]  # of the graph's files


class Config(msgspec.Struct):
    format_version: int
    tracker: trackers.AnyOptions
    architecture: Architecture
    vocabulary_sha256: str
    base: str | None = None  # a Hugging Face `name@revision`, if the weights are stored as their difference from it
    export: Export | None = None  # if the network is an ONNX graph, and the weights are only those outside it
    trained_on: Provenance | None = None  # None in a model from before this record


def save(model: Model, folder: Path, export: Export | None = None) -> None:
    """Within a run only the weights change, so replacing file by file always leaves a whole model."""
    tracker = model.tracker
    folder.mkdir(parents=True, exist_ok=True)
    write_bytes(folder / TOKENIZER, tracker.tokenizer.to_str().encode())
    write_json(folder / SCHEMA, list(model.schema.values()))
    write_weights(folder / WEIGHTS, model.weights)
    write_json(folder / CONFIG, _config(model, export=export))


def save_export(model: Model, folder: Path, precision: Precision, samples: Sequence[History]) -> None:
    """Stores a one-pass model so that it runs without JAX."""
    graph, weights = model.tracker.export(model.weights, samples, int8=precision == "int8")
    save(replace(model, weights=weights), folder, Export(precision, write_graph(folder, graph)))


def save_difference(model: Model, folder: Path, base: str, rank: int) -> None:
    """Stores a model that was trained from `base` at this rank, without the base's own weights or tokenizer."""
    tracker = model.tracker
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / SCHEMA, list(model.schema.values()))
    write_weights(folder / WEIGHTS, difference(model.weights, _backbone(base, tracker), rank))
    write_json(folder / CONFIG, _config(model, base))


def _config(model: Model, base: str | None = None, export: Export | None = None) -> Config:
    tracker, record = model.tracker, model.trained_on if model.trained_on.sources else None
    return Config(
        FORMAT_VERSION, tracker.options, tracker.architecture, _vocabulary_hash(tracker), base, export, record
    )


def model_folder(path: str | Path) -> Path | None:
    """The model folder that `path` is, holds as a run, or names as a ready-made or shared model; otherwise None."""
    for folder in (path_of(path) / "model", path_of(path), READY_MADE.get(str(path).lower())):
        if folder and _is_model(folder):
            return folder
    if hub.is_name(path):
        with suppress(UserError):  # it may be meant as a pretrained network, whose loader says what is wrong
            folder = hub.download(path, [CONFIG])
        if folder and _is_model(folder):
            config = read_versioned(folder / CONFIG, Config, FORMAT_VERSION)
            files = [SCHEMA, WEIGHTS, *[TOKENIZER] * (not config.base), *[GRAPH, GRAPH_WEIGHTS] * bool(config.export)]
            return hub.download(path, files, revision=folder.name)
    return None


def _is_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and "format_version" in read_json(folder / CONFIG, dict)


def _existing_folder(path: str | Path) -> Path:
    if hub.is_name(path):
        hub.download(path, [CONFIG])  # says why, if it cannot be had
    folder = model_folder(path)
    if folder is None:
        raise UserError(
            f"{path} is not a trained model: neither it nor its `model` folder has a dst-jax {CONFIG}. "
            "Give the --out folder of a `dst-jax train` that has reached its first evaluation."
        )
    return local(folder)


def describe(path: str | Path) -> tuple[Schema, Provenance]:
    """A model's schema and what it was trained on, without reading its weights."""
    folder = _existing_folder(path)
    return _schema(folder), _record(folder)


def load(path: str | Path, *, bfloat16: bool = False) -> Model:
    """Loads a run, the `model` folder inside one, or a ready-made or shared model by its name."""
    folder = _existing_folder(path)
    config = read_versioned(folder / CONFIG, Config, FORMAT_VERSION)
    if bfloat16 and config.export:
        raise UserError(f"{path} is an export, which runs in {config.export.precision}. Do not ask for bfloat16.")
    parts = config.tracker, config.architecture, load_tokenizer(config.base or str(folder))
    graph = config.export and read_graph(folder, config.export.sha256)
    tracker = ExportedOnePass(*parts, graph) if graph else trackers.build(*parts)  # type: ignore[arg-type]
    if _vocabulary_hash(tracker) != config.vocabulary_sha256:
        raise UserError(f"{folder / TOKENIZER} is not the tokenizer that the weights were trained with. Restore it.")
    if config.export:
        return Model(tracker, read_weights(folder / WEIGHTS), _schema(folder), _record(folder))
    weights = upgraded_weights(read_weights(folder / WEIGHTS), config.format_version, tracker)
    if config.base:
        weights = restored(weights, _backbone(config.base, tracker))
    tracker.network_def.check(weights, str(folder / WEIGHTS))
    if bfloat16:
        weights |= {name: x.astype("bfloat16") for name, x in weights.items() if re.fullmatch(tracker.matrices, name)}
    return Model(tracker, tracker.network_def.to_device(weights), _schema(folder), _record(folder))


def load_original(path: str | Path) -> Model:
    """Loads a model to train or to export, which needs all of its weights."""
    model = load(path)
    if isinstance(model.tracker, ExportedOnePass):
        raise UserError(f"{path} is an export, which can only track. Give the model that it was exported from.")
    return model


def tracker_options(path: str) -> Options | None:
    """Those of the model at `path`, if there is one and it was trained on dialogues."""
    folder = model_folder(path)
    return read_versioned(folder / CONFIG, Config, FORMAT_VERSION).tracker if folder and _schema(folder) else None


def initial_record(init: str, *, pretrained: bool = True) -> Provenance:
    """What `init` has been trained on. A local folder's path is private, so only its name is kept."""
    if folder := model_folder(init):
        return _record(folder)
    return Provenance((init if hub.is_name(init) else Path(init).name) if pretrained else None)


def starting_point(options: Options, init: str, architecture: NetworkConfig | None = None) -> tuple[Tracker, Weights]:
    """A tracker, and the weights that a trained model or a Hugging Face one gives it.

    A head that other `options` reshape starts afresh. With an `architecture`, Hugging Face gives only a tokenizer.
    """
    if model_folder(init):
        model = load_original(init)
        tracker = trackers.build(options, model.tracker.architecture, model.tracker.tokenizer)
        kept = "" if type(model.tracker.options) is type(options) else "backbone."
        shapes = {name: shape for name, shape in tracker.network_def.shapes.items() if name.startswith(kept)}
        return tracker, {name: weight for name, weight in model.weights.items() if shapes.get(name) == weight.shape}
    source = str(local(init)) if is_remote(init) else init
    tracker = trackers.build(options, architecture or load_architecture(source), load_tokenizer(source))
    if architecture:
        return tracker, {}
    if (known := tracker.tokenizer.get_vocab_size()) < tracker.architecture.vocabulary - SPARE_TOKENS:
        raise UserError(
            f"{init}: the weights are for {tracker.architecture.vocabulary} tokens, and the tokenizer has {known}. "
            "Use the tokenizer.json that came with the weights."
        )
    given = {f"backbone.{name}": weight for name, weight in load_weights(source).items()}
    tracker.network_def.check(given, init, prefix="backbone.")
    check_finite(given, init)
    return tracker, given


def _record(folder: Path) -> Provenance:
    """Without one, the schema stands for it, except in a difference, which may have been given any schema."""
    config = read_versioned(folder / CONFIG, Config, FORMAT_VERSION)
    if config.trained_on or config.base:
        return config.trained_on or Provenance(config.base)
    return Provenance().then([Source.of("(not recorded)", _schema(folder).values())])


def _schema(folder: Path) -> Schema:
    """A model that was only pre-trained has an empty one."""
    services = read_json(folder / SCHEMA, list[Service])
    return stored_schema(services, str(folder / SCHEMA)) if services else Schema()


def _backbone(base: str, tracker: Tracker) -> Weights:
    wanted = {name.removeprefix("backbone.") for name in tracker.network_def.shapes if name.startswith("backbone.")}
    weights = {f"backbone.{name}": weight for name, weight in load_weights(base, wanted).items()}
    check_finite(weights, base)
    return weights


def _vocabulary_hash(tracker: Tracker) -> str:
    return hashlib.sha256(msgspec.json.encode(tracker.tokenizer.get_vocab(), order="sorted")).hexdigest()
