"""Runs that earlier releases stored. Those of format 1 were written by commit 69c4809, with a tiny vocabulary."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from support import STORED, records

import dst_jax
from dst_jax.corpora import open_corpus

TRACKERS = ["onepass", "golomb", "seq2seq"]


def assert_tracks_as_it_did(run, name):
    states = dst_jax.load(run).track(open_corpus(STORED / "corpus").split("train").dialogues[:2])
    now, then = json.loads(msgspec.json.encode(states)), json.loads((STORED / f"{name}.states.json").read_text())
    confidences = [
        [
            e.pop("confidence")
            for states in each
            for s in states
            for frame in s.values()
            for e in frame["evidence"].values()
        ]
        for each in (now, then)
    ]
    assert now == then
    assert confidences[0] == pytest.approx(confidences[1], abs=0.002)


@pytest.mark.parametrize("name", TRACKERS)
def test_a_stored_run_tracks_as_it_did_and_resumes(cli, tmp_path, monkeypatch, name):
    assert_tracks_as_it_did(STORED / name, name)
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    settings = ["--gin.TRAIN_STEPS=61", "--gin.Periods.log=1"]
    cli("train", f"{name}/config.gin", "--out", name, *settings)
    losses = {record["step"]: record["loss"] for record in records(Path(name)) if "loss" in record}
    assert list(losses) == [30, 60, 61]
    assert losses[61] < losses[30]
    assert json.loads((Path(name) / "run.json").read_text())["format_version"] == 2
