"""What the commands keep of a user's files and options, and their exit status."""

import io
import json

import pytest
from support import STORED, stored_model, system, user, write_corpus

import dst_jax
from dst_jax.data import open_corpus
from dst_jax.data.summary import summarise
from dst_jax.scoring.results import fingerprint

MODEL = STORED / "onepass"
POST = [
    {
        "service_name": "Post",
        "slots": [{"name": "town"}, {"name": "price"}],
        "intents": [{"name": "Send", "required_slots": ["town"], "result_slots": ["town", "price"]}],
    }
]
TO_BATH = [user("To Bath", state={"Post": {"town": "Bath"}})]


@pytest.mark.parametrize("indent", [None, 2])
def test_track_keeps_all_that_the_user_wrote(cli, tmp_path, indent):
    label = {"Hotels": {"city": ["Tromsø", "Tromso"]}}
    turns = [user("A hotel", state=label, at="09:00"), {"speaker": "Agent", "text": "When?", "bot": 2}, user("Monday")]
    written = {"id": 7, "customer": {"number": 10**30, "note": "a\nb"}, "turns": turns}
    (tmp_path / "log.json").write_text(json.dumps([written] if indent else written, indent=indent))
    ((first, second),) = stored_model("onepass").track([written])
    (line,) = cli("track", MODEL, tmp_path / "log.json", "--jsonl").splitlines()
    turns[0]["predicted_state"], turns[2]["state"] = first.to_dict(), second.to_dict()
    turns[0].update(first.summary())
    turns[2].update(second.summary())
    assert json.loads(line) == written


def test_score_reads_the_trackers_states_from_what_track_wrote(cli, tmp_path):
    (tmp_path / "out.jsonl").write_text(cli("track", MODEL, STORED / "corpus" / "dev.jsonl"))
    scored = json.loads(cli("score", "--data", STORED / "corpus", "--predictions", tmp_path / "out.jsonl", "--json"))
    evaluated = json.loads(cli("evaluate", MODEL, "--data", STORED / "corpus", "--json"))
    assert scored["#ALL_SERVICES"] == evaluated["#ALL_SERVICES"]
    assert scored["#ALL_SERVICES"]["joint_goal_accuracy"] < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "--data", "a", "--data=b", "--predictions", "p"], "--data is given 2 times"),
        (["report", "run", "--data", "a", "--data", "b"], "--data is given 2 times"),
        (["evaluate", "run", "--data", "a", "--split", "dev", "--split", "test"], "--split is given 2 times"),
        (["track", "run", "--schema", "a", "--schema", "b"], "--schema is given 2 times"),
        (["train", "t5_small_woz", "--out", "a", "--init", "b", "--init", "c"], "--init is given 2 times"),
        (["train", "t5_small_woz", "--out", "a", "--data", "b", "--gin.DATA=c"], "set the same thing"),
    ],
)
def test_a_second_value_of_an_option_is_refused(cli, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli(*arguments)


def test_an_array_reads_as_its_lines_do_and_is_a_split_and_predictions(cli, tmp_path):
    dialogues = [TO_BATH, [user("Hi", state={}), system("Where to?"), *TO_BATH]]
    lines = open_corpus(write_corpus(tmp_path / "lines", POST, *dialogues)).split("dev")
    folder = write_corpus(tmp_path / "array", POST, TO_BATH, name="train.jsonl")
    (folder / "dev.json").write_text(json.dumps([{"turns": turns} for turns in dialogues], indent=2))
    array = open_corpus(folder).split("dev")
    assert fingerprint(array) == fingerprint(lines)
    assert [(d.id, d.source.rpartition(", ")[2]) for d in array.dialogues] == [
        ("line-1", "line 2"),
        ("line-2", "line 15"),
    ]
    report = json.loads(cli("score", "--data", tmp_path / "lines", "--predictions", folder / "dev.json", "--json"))
    assert report["#ALL_SERVICES"]["joint_goal_accuracy"] == 1


@pytest.mark.parametrize("name", ["dev.json", "test.xlsx", "Validation.jsonl.gz"])
def test_a_split_file_that_is_not_read_is_named(tmp_path, capsys, name):
    (write_corpus(tmp_path, POST, TO_BATH) / name).write_text("x")
    assert len(open_corpus(tmp_path).split("dev").dialogues) == 1
    assert f"{name} is not read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("turns", "kind"),
    [([user("Hi")], "missing state"), ([user("Hi", state={"Pots": {}})], "unknown service"), ([], "empty split")],
)
def test_data_fails_on_what_train_refuses(cli, tmp_path, capsys, turns, kind):
    with pytest.raises(SystemExit, match=f"refuse a split with these problems: {kind}"):
        cli("data", write_corpus(tmp_path, POST, turns), "--json")
    assert json.loads(capsys.readouterr().out)["problem_counts"] == {kind: 1}


@pytest.mark.parametrize(
    ("text", "slots", "kind"),
    [
        ("To Bathgate", {"town": "Bath"}, "value that no span reaches"),
        ("To Bath 🛁", {"town": "Bath 🛁"}, "value that no span reaches"),
        ("To " + "far, " * 13, {"town": "far, " * 12 + "far"}, "value too long"),
        ("For £3", {"price": "3"}, "result-only slot"),
        ("Any price", {"price": "dontcare"}, "result-only slot"),
        ("To Bath🛁", {"town": ["Bath", "Aquae Sulis"]}, None),
        ("おおさかへ", {"town": "おおさか"}, None),
    ],
)
def test_data_reports_a_label_that_cannot_be_reached_and_succeeds(cli, tmp_path, text, slots, kind):
    report = json.loads(cli("data", write_corpus(tmp_path, POST, [user(text, state={"Post": slots})]), "--json"))
    assert [problem["kind"] for problem in report["problems"]] == [kind] * bool(kind)


@pytest.mark.parametrize("text", ['{"turns": []}\n', '[\n  {"turns": []}\n]', '\n[{"turns": []}]', '{\n"turns": []}'])
def test_piped_json_is_not_tracked_as_speech(cli, monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.StringIO(text))
    with pytest.raises(SystemExit, match="is JSON, not speech"):
        cli("track", MODEL)


def test_piped_speech_may_begin_with_a_bracket(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("[noise] a hotel\n{cough} in Oslo\n"))
    cli("track", MODEL)


@pytest.mark.parametrize(
    ("dataset", "label", "right"),
    [
        ("cars", ">2015", (">2015",)),
        ("cars", "red|blue", ("red", "blue", "red|blue")),
        ("multiwoz21", "red>blue", ("red", "blue", "red>blue")),
    ],
)
def test_only_multiwoz_joins_alternatives_by_angle_brackets(tmp_path, dataset, label, right):
    turn = {"speaker": "user", "utterance": label, "state": {"car": {"wish": label}}}
    dialogue = {"dataset": dataset, "dialogue_id": "1", "data_split": "test", "turns": [turn]}
    (tmp_path / "dialogues.json").write_text(json.dumps([dialogue]))
    (tmp_path / "ontology.json").write_text(
        json.dumps({"domains": {"car": {"slots": {"wish": {}}}}, "state": {"car": {}}})
    )
    assert open_corpus(tmp_path).split("test").dialogues[0].states[0]["car"].slot_values == {"wish": right}
    assert summarise(open_corpus(tmp_path))["problems"] == []


def test_evaluate_scores_some_evenly_spaced_dialogues(cli, tmp_path):
    dev = open_corpus("sample").split("dev").dialogues
    turns = len(dev[0].user_turns) + len(dev[-1].user_turns)
    report = json.loads(cli("evaluate", MODEL, "--data", "sample", "--dialogues", 2, "--json"))
    assert f"dialogues:2|turns:{turns}|" in report["signature"]
    with pytest.raises(SystemExit, match="whole split"):
        cli("evaluate", MODEL, "--data", "sample", "--dialogues", 2, "--predictions", tmp_path / "some")


@pytest.mark.parametrize("name", ["onepass", "golomb"])
def test_bfloat16_rounds_the_large_weights_and_gives_nearly_the_same_states(name):
    exact, rounded = (dst_jax.load(STORED / name, bfloat16=each) for each in (False, True))
    assert sum(x.nbytes for x in rounded.weights.values()) < sum(x.nbytes for x in exact.weights.values())
    dialogues = open_corpus(STORED / "corpus").split("dev").dialogues
    wanted, found = ([state.to_dict() for each in m.track(dialogues) for state in each] for m in (exact, rounded))
    assert any(wanted)
    assert sum(a == b for a, b in zip(wanted, found, strict=True)) >= 0.9 * len(wanted)
