"""Corpora and number words in languages other than English."""

import json

import pytest

from dst_jax.core.errors import UserError
from dst_jax.data import open_corpus
from dst_jax.values.matching import mentions


def test_german_woz_is_the_english_one_turn_for_turn(corpora):
    english, german = (open_corpus(corpora / name).split("dev") for name in ("woz", "woz-de"))
    names = {"essen": "food", "gegend": "area", "preisklasse": "price range"}

    def indifferent(split, slot):
        return sum(s["restaurant"].value(slot) == "dontcare" for each in split.dialogues for s in each.states)

    assert sum(len(dialogue.user_turns) for dialogue in german.dialogues) == 830
    for ours, theirs in names.items():
        slot, original = german.schema["restaurant"].slot(ours), english.schema["restaurant"].slot(theirs)
        assert slot.description == original.description
        assert slot.is_categorical  # the food too, as a user says "deutsches Essen" for the label "deutsch"
        assert indifferent(german, ours) == indifferent(english, theirs) > 0


def test_a_folder_with_several_languages_has_each_as_a_variant(tmp_path):
    def write(language, slot, label):
        beliefs = [{"act": "inform", "slots": [[slot, label]]}]
        exchange = {"system_transcript": "", "transcript": label, "belief_state": beliefs}
        (tmp_path / f"woz_train_{language}.json").write_text(json.dumps([{"dialogue_idx": 0, "dialogue": [exchange]}]))
        (tmp_path / f"ontology_dstc2_{language}.json").write_text(
            json.dumps({"requestable": [], "informable": {slot: []}})
        )

    def values(variant=None):
        return open_corpus(tmp_path, variant).split("train").dialogues[0].states[0]["restaurant"].values()

    write("it", "prezzo", "non importa")
    assert values() == {"prezzo": "dontcare"}
    write("de", "essen", "deutsch")
    with pytest.raises(UserError, match="Choose a variant from: de, it"):
        values()
    write("en", "food", "german")
    assert (values(), values("DE")) == ({"food": "german"}, {"essen": "deutsch"})


@pytest.mark.parametrize(
    ("text", "said", "not_said"),
    [
        ("Für Zwei Personen, um acht", "2", "3"),
        ("Dreißig Gäste um 8 Uhr", "30", "1"),
        ("Una camera per due", "2", "3"),
        ("vingt et un", "21", "2"),
        ("Para treinta y dos personas en Madrid", "32", "1"),
        ("drie nachten", "3", "2"),
        ("duas noites", "2", "1"),
        ("Two of them, to Oslo", "2", "1"),
        ("Three, due on the day", "3", "2"),
        ("Um, four tickets to Oslo", "4", "2"),
    ],
)
def test_a_number_is_mentioned_by_its_word_in_any_language(text, said, not_said):
    assert mentions(text, said)
    assert not mentions(text, not_said)
