"""The Cambridge restaurant service of WOZ 2.0 and DSTC2. Their ontologies have no descriptions, so we add them."""

from pathlib import Path

from msgspec import Struct

from dst_jax.core.files import read_json
from dst_jax.core.schema import Service, Slot

DESCRIPTIONS = {
    "food": "Type of food that the restaurant serves",
    "area": "Part of town where the restaurant is",
    "price range": "How expensive the restaurant is",
    "pricerange": "How expensive the restaurant is",
    "name": "Name of the restaurant",
    "address": "Street address of the restaurant",
    "addr": "Street address of the restaurant",
    "phone": "Phone number of the restaurant",
    "postcode": "Postcode of the restaurant",
    "signature": "Signature dish of the restaurant",
}
# The German and Italian food is among these because it is inflected in the text, so that its label is seldom a span.
CATEGORICAL = {"area", "price range", "pricerange", "gegend", "preisklasse", "essen", "prezzo", "cibo"}
IN_ENGLISH = {  # the slots of the German and Italian WOZ
    **dict.fromkeys(("essen", "cibo"), "food"),
    **dict.fromkeys(("preisklasse", "prezzo"), "price range"),
    **dict.fromkeys(("adresse", "indirizzo"), "address"),
    **dict.fromkeys(("telefon", "telefono"), "phone"),
    **dict.fromkeys(("postleitzahl", "codice postale"), "postcode"),
    "gegend": "area",
}


class Ontology(Struct):
    requestable: list[str]
    informable: dict[str, tuple[str, ...]]


def restaurant(path: Path) -> Service:
    ontology = read_json(path, Ontology)
    values = {name: listed for name, listed in ontology.informable.items() if name != "request"}
    names = {name: IN_ENGLISH.get(name, name) for name in (*values, *ontology.requestable)}
    slots = (
        Slot(name, DESCRIPTIONS.get(english, ""), name in CATEGORICAL and bool(values.get(name)), values.get(name, ()))
        for name, english in names.items()
    )
    return Service("restaurant", tuple(slots), "Find a restaurant in Cambridge")
