"""Splits a document into sentences, and finds those that best stand for the rest."""

import heapq
import re
from collections import Counter
from collections.abc import Sequence

_STOP_WORDS = """
    a about after all also am an and any are as at be because been before being both but by can could did do does each
    for from had has have he her here him his how i if in into is it its me more most my no nor not of on once only or
    other our out over own s same she should so some such t than that the their them then there these they this those
    through to too under up very was we were what when where which while who whom why will with would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
# A line break, or the space after a closing mark unless a small letter follows or an initial or a title precedes.
_BREAK = re.compile(
    r"""\n|(?:(?<=[.!?])|(?<=[.!?]["'”’)]))(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)\s++(?![a-z])|(?<=[。！？])"""
)


def split_sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _BREAK.split(text) if sentence.strip()]


def content_words(sentence: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", sentence.lower()) if word not in STOP_WORDS]


def principal_sentences(sentences: Sequence[str], count: int) -> list[int]:
    """The indices, in order, of the `count` with the highest ROUGE-1 F1 against the rest. The earlier wins a tie.

    F1 is twice the overlap over the lengths of both sides, which is the document's length for every sentence.
    So overlaps alone rank them, and one count of the document gives them all.
    """
    words = [content_words(sentence) for sentence in sentences]
    total = Counter(word for sentence in words for word in sentence)
    overlaps = [sum(min(n, total[word] - n) for word, n in Counter(sentence).items()) for sentence in words]
    return sorted(heapq.nlargest(count, range(len(sentences)), key=overlaps.__getitem__))
