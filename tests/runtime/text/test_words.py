"""Each spoken word is traced to the word that was typed."""

import random

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text.segment.words import split_words
from tests.runtime.text.test_generated import MARKUP, NUMBERS, SIGNS, UNITS, WORDS
from tests.support.text import prepare


def words_of(text, **options):
    found = {}
    for transcript in prepare("2.5", text, **options).transcripts():
        spoken = [word.text for word in split_words(transcript.text)]
        for word in transcript.words:
            found[word.start] = (
                text[word.start : word.end],
                " ".join(spoken[word.first_spoken : word.last_spoken + 1]),
            )
    return list(found.values())


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("It costs $25, Dr. Vale.", ["It", "costs", "$25", "Dr.", "Vale"]),
        ("Bring 12 apples at 10:30 on May 5.", ["Bring", "12", "apples", "at", "10:30", "on", "May", "5"]),
        ("A **well-known** [link](http://a.example) isn’t *$5*!", ["A", "well-known", "link", "isn’t", "$5"]),
        ('One <break time="1s"/> 2 <break time="1s"/> <bass|B AE1 S>.', ["One", "2", "bass"]),
        ("我有25个银<行|HANG2>。", ["我", "有", "25", "个", "银", "行"]),
        ("😀 ¿Qué día es?", ["Qué", "día", "es"]),
        ("مَرْحَبًا بِكَ", ["مَرْحَبًا", "بِكَ"]),
    ],
)
def test_words_are_as_typed(text, typed):
    assert [word for word, _ in words_of(text)] == typed


def test_a_typed_word_spans_all_that_is_said_for_it_also_across_segments_and_unnormalised():
    assert words_of("Pay $25 now.")[1] == ("$25", "twenty-five dollars")
    text = "Good morning my friend. " * 6
    assert [word for word, _ in words_of(text, limit=12)] == text.replace(".", "").split()
    assert [word for word, _ in words_of("Pay 25 <a|B C> now.", normalize=False)] == ["Pay", "25", "a", "now"]


def test_words_are_in_order_and_never_overlap_in_any_text():
    draw = random.Random(0)
    for _ in range(300):
        parts = draw.choices([*NUMBERS, *SIGNS, *UNITS, *WORDS, *MARKUP, *[" "] * 60], k=20)
        try:
            transcripts = prepare("2.5", text := "".join(parts), limit=20).transcripts()
        except InvalidInput:
            continue
        places = [place for each in transcripts for word in each.words for place in (word.start, word.end)]
        assert places == sorted(places) and all(0 <= place <= len(text) for place in places), text
