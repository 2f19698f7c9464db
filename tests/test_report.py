import base64
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from support import STORED, state, talk

from dst_jax.core.dialogue import Evidence, Frame, State
from dst_jax.core.schema import Schema, Service, Slot
from dst_jax.data import Split, open_corpus
from dst_jax.data.predictions import read_predictions
from dst_jax.report import charts, examine, render
from dst_jax.report.findings import domains
from dst_jax.scoring.results import score_split

SCHEMA = Schema.of([Service("Shop", (Slot("a"), Slot("b"), Slot("c")))])
SCRIPT = "<script>window.ran = 1</script> $\\frac$ 北京"


def test_each_error_has_its_kind_turn_and_rate():
    gold = [state(Shop={"a": "1", "b": "2"}), state(Shop={"a": "1", "b": "3"}), state()]
    predicted = [state(Shop={"b": "9", "c": "9"}), state(Shop={"b": "9"}), state()]
    found = examine(Split(SCHEMA, [talk(*"vwxyz").with_states(gold)]), [predicted])
    assert found.kinds == {"missed": 1, "spurious": 1, "wrong": 2, "inherited": 1}
    assert found.by_turn == {1: [0], 2: [0], 3: [1]}
    assert found.slots == [("Shop", "a", 2, 2, {0: 0}), ("Shop", "b", 2, 2, {0: 0}), ("Shop", "c", 1, 1, {0: 0})]
    assert found.failures[0].turns[2][1] == [
        ("Shop", "a", ("1",), None, "inherited"),
        ("Shop", "b", ("3",), "9", "wrong"),
    ]


def test_a_slots_rate_is_of_its_own_turns_and_its_own_service():
    schema = Schema.of(Service(name, (Slot("time"),)) for name in ("Taxi", "Train"))
    taxi, train = state(Taxi={"time": "7"}), state(Train={"time": "7"})
    pairs = [(taxi, state())] * 12 + [(taxi, taxi)] * 37 + [(train, train)] * 190 + [(state(), train)]
    split = Split(schema, [talk("x").with_states([gold]) for gold, _ in pairs])
    found = examine(split, [[predicted] for _, predicted in pairs])
    assert [each[:4] for each in found.slots] == [("Taxi", "time", 12, 49), ("Train", "time", 1, 191)]
    text = render({"run": []}, {"run": found}, split, "", "")
    assert re.search(r"12 of 49 turns</td>\s*<td>.*</span> 24%", text)


def test_a_rare_slots_dialogue_is_shown_among_hundreds_that_fail():
    gold = [state(Shop={"b" if index == 7 else "a": "1"}) for index in range(300)]
    split = Split(SCHEMA, [talk("x").with_states([each]) for each in gold])
    found = examine(split, [[State()]] * 300)
    assert (7 in found.failures, len(found.failures) <= 30, found.failing) == (True, True, 300)
    text = render({"run": []}, {"run": found}, split, "", "")
    assert {"turn-1-7-0"} < set(re.findall(r'href="#(.*?)"', text)) <= set(re.findall(r'id="(.*?)"', text))


def test_calibration_counts_each_value_once_in_the_turn_that_sets_it():
    def guess(value, confidence):
        return State(Shop=Frame({"a": (value,)}, evidence={"a": Evidence(confidence, 0, "user")}))

    guesses = [guess("1", 1.0)] * 3 + [guess("2", 1.0), guess("1", 0.9), guess("2", 0.82), guess("2", 0.0)]
    split = Split(SCHEMA, [talk(*"xyz").with_states([state(Shop={"a": "1"})] * 2)] * len(guesses))
    bins = examine(split, [[each, each] for each in guesses]).calibration
    assert bins == [(0, 0.5, 1, 0, 0), (0.8, 0.9, 2, pytest.approx(0.86), 0.5), (0.99, 1, 4, 1, 0.75)]


def texts_of(chart):
    drawing = ElementTree.fromstring(base64.b64decode(chart.removeprefix("data:image/svg+xml;base64,")))
    return [text.strip() for text in drawing.itertext()]


def test_a_curve_of_one_point_is_a_bar_with_its_value():
    texts = texts_of(charts.lines({"general": {}, "mine": {160: 0.883}}, "Step", "Dev joint goal"))
    assert {"Dev joint goal at step 160", "mine", "0.883"} <= set(texts)
    assert not {"general", "159", "161"} & set(texts)


def test_the_findings_add_up_to_the_official_score(corpora):
    folder = corpora / "sgd-scorer-check"
    split = open_corpus(folder / "gold").split("dev")
    found = examine(split, read_predictions(folder / "predictions", split))
    scores = [score for turn in found.by_turn.values() for score in turn]
    official = json.loads((folder / "expected_default.json").read_text())["#ALL_SERVICES"]["joint_goal_accuracy"]
    assert sum(scores) / len(scores) == pytest.approx(official)


def test_domains_are_marked_as_in_golombs_figure(sgd_dev):
    labels = domains(sgd_dev.schema, sgd_dev.seen)
    assert (labels["Events"], labels["Alarm"], labels["Hotels"]) == ("Events", "Alarm*", "Hotels**")


def test_pairing_finds_a_gain_that_overlapping_intervals_hide():
    right = state(Shop={"a": "1"})
    split = Split(SCHEMA, [talk("x").with_states([right])] * 200)
    worse, better = (score_split(split, [[right]] * n + [[State()]] * (200 - n)) for n in (100, 110))
    assert better.interval()[0] < worse.interval()[1]
    gain, low, high, p_value = better.against(worse)
    assert (gain, low, high) == pytest.approx((0.05, 0.02, 0.08), abs=0.011)  # 10 of 200, binomially
    assert p_value < 0.01
    assert worse.against(worse) == (0, 0, 0, 1)


@pytest.fixture
def report(cli, tmp_path):
    schema = [{"service_name": SCRIPT, "slots": [{"name": SCRIPT}]}]
    turn = {"speaker": "user", "text": SCRIPT, "state": {SCRIPT: {SCRIPT: SCRIPT + "!"}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "dev.jsonl").write_text(json.dumps({"id": SCRIPT, "turns": [turn]}))
    cli("report", STORED / "onepass", STORED / "golomb", "--data", tmp_path, "--out", tmp_path / "report.html")
    return tmp_path / "report.html"


def test_a_report_is_one_file_with_every_chart(report):
    text = report.read_text("utf-8")
    assert "<script" not in text
    assert all(link.startswith("#") for link in re.findall(r'href="([^"]*)"', text))
    drawn = ["".join(texts_of(source)) for source in re.findall(r'src="([^"]*)"', text)]
    assert len(drawn) == 6 + ("<caption>" in text)  # with calibration, if the tiny model gave any value
    assert sum("$\\frac$ 北京" in chart for chart in drawn) == 2


def test_a_browser_draws_it_and_shows_markup_as_text(report, page):
    page.goto(report.as_uri())
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert SCRIPT in page.inner_text(".dialogue .user")
    assert "golomb" in page.inner_text("#comparisons")
    assert page.evaluate("window.ran") is None


def test_the_corpus_is_the_runs_and_saved_predictions_give_the_same_page(cli, tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="Name one with --data"):
        cli("report", STORED / "onepass", "--out", tmp_path / "a.html")
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    with pytest.raises(SystemExit, match=r"ends in \.html"):
        cli("report", "onepass", "--out", "corpus/dev.jsonl")
    cli("evaluate", "onepass", "--data", "corpus", "--predictions", "saved")
    cli("report", "onepass", "--out", "a.html")
    cli("report", "onepass", "--out", "b.html", "--predictions", "saved")
    tracked, saved = ((tmp_path / "copy" / name).read_text("utf-8") for name in ("a.html", "b.html"))
    assert ("gave no confidences" in tracked, "gave no confidences" in saved) == (False, True)
    differences = r'<code.*|(?s:<h2 id="calibration">.*?(?=<h2))'
    assert re.sub(differences, "", tracked) == re.sub(differences, "", saved)


def test_a_report_from_predictions_needs_no_weights(cli, tmp_path):
    model = shutil.copytree(STORED / "onepass", tmp_path / "model")
    given = "--data", STORED / "corpus", "--predictions", tmp_path / "predicted"
    cli("evaluate", model, *given)
    cli("report", model, *given, "--out", tmp_path / "with.html")
    (model / "model/model.safetensors").unlink()
    cli("report", model, *given, "--out", tmp_path / "without.html")
    assert (tmp_path / "without.html").read_text() == (tmp_path / "with.html").read_text()
