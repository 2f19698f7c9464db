"""The joint goal accuracies that the two papers report, by corpus format."""

GOLOMB = "Gulyaev et al., 2020"
SEQ2SEQ = "Zhao et al., 2021"

_MULTIWOZ = [
    (model, f"MultiWOZ {version} test, raw labels", figure, SEQ2SEQ)
    for model, figures in (
        ("T5, span pre-training", (0.528, 0.576, 0.593, 0.671)),
        ("Pegasus", (0.544, 0.566, 0.602, 0.666)),
    )
    for version, figure in zip(("2.1", "2.2", "2.3", "2.4"), figures, strict=True)
]

# Model, data, figure and source.
PUBLISHED: dict[str, list[tuple[str, str, float, str]]] = {
    "sgd": [
        ("GOLOMB, BERT-large", "SGD dev", 0.539, GOLOMB),
        ("GOLOMB, BERT-large", "SGD test", 0.465, GOLOMB),
        ("The SGD baseline", "SGD dev", 0.411, GOLOMB),
    ],
    "woz": [
        ("T5, span pre-training", "WOZ 2.0 test", 0.910, SEQ2SEQ),
        ("No pre-training", "WOZ 2.0 test", 0.645, SEQ2SEQ),
    ],
    "dstc2": [
        ("T5, span pre-training", "DSTC2 test", 0.736, SEQ2SEQ),
        ("No pre-training", "DSTC2 test", 0.501, SEQ2SEQ),
    ],
    "multiwoz": [row for row in _MULTIWOZ if "2.2" not in row[1]],
    "multiwoz2.2": [row for row in _MULTIWOZ if "2.2" in row[1]],
}
