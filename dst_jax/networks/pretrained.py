"""Imports Hugging Face checkpoints, by name or from a folder."""

import re
import shlex
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import huggingface_hub
import msgspec
import numpy as np
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError, RemoteEntryNotFoundError
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from dst_jax.core.errors import UserError
from dst_jax.core.files import read_json
from dst_jax.networks.configs import Architecture, Weights
from dst_jax.networks.families import FAMILIES, renamed

WEIGHTS = "model.safetensors"
TIED_EMBEDDING = r"(en|de)coder\.embed_tokens\.weight$"  # a file may keep any one name of tied weights
CONVERSION = (
    "python -c \"import sys, transformers as t; [kind.from_pretrained(sys.argv[1]).save_pretrained('converted') "
    'for kind in (t.{model}, t.AutoTokenizer)]" {source}'
)


def load_architecture(source: str) -> Architecture:
    path = _fetch(source, "config.json")
    config = read_json(path, dict[str, Any])
    family = config.get("model_type")
    if family not in FAMILIES:
        raise UserError(f"{source} is a {family!r} model. Use one of these architectures: {', '.join(FAMILIES)}.")
    try:
        sizes = {"family": family, "vocabulary": config["vocab_size"], **FAMILIES[family][0](config)}
        return msgspec.convert(sizes, Architecture)
    except (KeyError, msgspec.ValidationError) as error:
        raise UserError(f"{path}: missing or unsupported setting: {error}.") from None


def load_weights(source: str, wanted: Container[str] | None = None) -> Weights:
    """Loads the weights under our names, keeping only those in `wanted` if it is given."""
    rewrites, paths = FAMILIES[_family(source)][1], _weight_files(source)
    ours = {theirs: _fused(renamed(theirs, rewrites)) for path in paths for theirs in _names_in(path)}
    if ["embedding"] not in ours.values():
        ours |= {theirs: ["embedding"] for theirs in ours if re.search(TIED_EMBEDDING, theirs)}

    def is_wanted(name: str) -> bool:
        return wanted is None or name in wanted

    weights = {}
    for path in paths:
        for theirs, array in read_safetensors(path, lambda theirs: any(map(is_wanted, ours[theirs]))).items():
            for name, part in zip(ours[theirs], np.array_split(np.atleast_1d(array), len(ours[theirs])), strict=True):
                if is_wanted(name):
                    weights[name] = np.ascontiguousarray(part.T if name.endswith("kernel") else part, np.float32)
    return weights


def load_tokenizer(source: str) -> Tokenizer:
    path = _fetch(source, "tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises no narrower type
        raise UserError(f"{path} is not a readable tokenizer ({error}). Copy or download it again.") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "[SEP]" in an utterance is text
    return tokenizer


def read_safetensors(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> Weights:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in filter(wanted, file.keys())}


def _names_in(path: Path) -> list[str]:
    with _opened(path) as file:
        return file.keys()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). Copy or download it again.") from None


def _fused(name: str) -> list[str]:
    return [".".join(path) for path in product(*(part.split("+") for part in name.split(".")))]


def _family(source: str) -> Any:
    return read_json(_fetch(source, "config.json"), dict[str, Any]).get("model_type")


class _Index(msgspec.Struct):
    weight_map: dict[str, str]  # the shard that holds each weight


def _weight_files(source: str) -> list[Path]:
    try:
        return [_fetch(source, WEIGHTS)]
    except UserError as error:
        try:
            index = _fetch(source, f"{WEIGHTS}.index.json")
        except UserError:
            raise error from None
    return [_fetch(source, name) for name in sorted(set(read_json(index, _Index).weight_map.values()))]


def _missing(source: str, name: str) -> UserError:
    """Older checkpoints have only PyTorch's pickle and a SentencePiece model, which Transformers can convert."""
    message = f"{source} has no {name}. A model needs config.json, {WEIGHTS} or its shards, and tokenizer.json."
    family = None
    if name in (WEIGHTS, "tokenizer.json"):
        with suppress(UserError):
            family = _family(source)
    if family in FAMILIES:
        model = "AutoModelForSeq2SeqLM" if family in ("t5", "pegasus") else "AutoModel"
        command = CONVERSION.format(model=model, source=shlex.quote(source.partition("@")[0]))
        message += (
            "\nIf it has them in another format, convert it and give the folder `converted` instead:\n"
            f"  pip install transformers torch sentencepiece protobuf\n  {command}"
        )
    return UserError(message)


def _fetch(source: str, name: str) -> Path:
    """`source` is a folder or a Hugging Face name, which `@revision` may follow."""
    if Path(source).is_dir():
        if not (path := Path(source, name)).is_file():
            raise _missing(source, name)
        return path
    # A cached copy is used without asking the hub, so that a resumed run sees the files it began with.
    repository, _, revision = source.partition("@")
    if isinstance(cached := _cached(repository, name, revision or None), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision or None))
    except RemoteEntryNotFoundError:
        raise _missing(source, name) from None
    except (OSError, EntryNotFoundError, HfHubHTTPError) as error:
        raise UserError(
            f"{source!r} is not a folder, and its {name} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the name and the connection, or give a folder that holds the model."
        ) from None


def _cached(source: str, name: str, revision: str | None) -> object:
    try:
        return huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
    except HFValidationError:
        raise UserError(f"{source!r} is neither a folder nor a Hugging Face model name.") from None
