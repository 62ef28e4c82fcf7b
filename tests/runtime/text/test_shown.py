"""What is shown is the visible prose that is spoken, and a text's neighbours change none of its words."""

import random
import re
from unittest import mock

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TextPreparer
from tests.runtime.text.test_generated import MARKUP, NUMBERS, SIGNS, SILENCING, UNITS, WORDS
from tests.support import replies
from tests.support.text import prepare, tokenizer
from tests.support.tiers import slow


def shown(text, version="2.5", **options):
    return "".join(segment.shown.text for segment in prepare(version, text, **options).segments)


def timed_words(text, **options):
    return [word for each in prepare("2.5", text, **options).transcripts() for word in each.words]


@pytest.fixture
def beside():
    """Gives what is spoken of a text between its neighbours."""
    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        preparer = TextPreparer(tokenizer("2.5"), 600, {})
        yield lambda before, text, after, lang="en", glossary="": " ".join(
            each.spoken for each in preparer.prepare(text, lang, 600, True, glossary, before, after).segments
        )


@pytest.mark.parametrize("version", ["2.5", "2.0"])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (
            "<think>The PIN is 4821.</think>Hello <!-- secret --> [you](https://example.com/?token=abc).",
            "Hello you.",
        ),
        ("[One](/hush?a*b=$x$), [two](file:///hush), [three](javascript:hush()).", "One, two, three."),
        ("Cats purr.[^missing] So [3].", "Cats purr. So."),
        ("Dr. Vale paid $25 for ½ kg, at 20 °C… 你好，ＡＢ！ x² ❤️", None),
        ("It is 2*3, a < b | c > d.\n\nNext.", None),
        (
            "<html><head><title>Hush</title><body><p>Fish &amp; chips</p><p>caf&eacute;</p>",
            "Fish & chips\n\ncafé",
        ),
        ("# Steps\n\n1. **Mix** `a[0]`\n2. Bake\n\n- [x] Eat", "Steps\n\n1. Mix a[0]\n\n2. Bake\n\nEat"),
        ("| Tea | $3 |\n|---|---|\n| Jam | ✅ |", "Tea $3\n\nJam ✅"),
        ('A <bass|B AE1 S><break time="1s"/>银<行|HANG2>。', "A bass 银行。"),
        ('<sub alias="World Health">WHO</sub> has <say-as interpret-as="digits">12</say-as>.', "WHO has 12."),
        ('<phoneme alphabet="cmu" ph="B AE1 S">bass</phoneme> <ruby>漢<rt>hush</ruby>', "bass 漢"),
        (r"So $x^2 = 4\label{hush}$ holds.", "So x^2 = 4 holds."),
        ('<img src="hush.png" alt="An owl"> hoots', "An owl hoots"),
    ],
)
def test_the_visible_prose_is_shown_as_it_was_typed(version, typed, expected):
    assert shown(typed, version) == (expected or typed)


def test_without_normalisation_all_is_spoken_and_so_shown():
    assert shown("<think>A</think> <b|B IY1>", normalize=False) == "<think>A</think> b"


def test_a_timed_word_holds_no_hidden_text():
    text = "Pay $5<!-- hush --> or 6[^hush] for un<!-- hush -->tidy caf&eacute; <img src=hush alt='red owl'>"
    words = timed_words(text)
    assert [word.text for word in words] == ["Pay", "$5", "or", "6", "for", "untidy", "café", "red", "owl"]
    assert [text[word.start : word.end] for word in words[-3:]] == ["caf&eacute;", "red", "owl"]


def test_a_break_or_an_open_fence_inside_reasoning_has_no_effect():
    prepared = prepare("2.5", '<think>```\n<break time="99s"/></think>Hello.')
    assert [segment.spoken for segment in prepared.segments] == ["Hello."] and prepared.pauses == [-1, -1]


def test_text_that_ends_inside_reasoning_is_told_so():
    prepared = prepare("2.5", "Hello. <think>Hush")
    assert prepared.segments[0].spoken == "Hello." and "ends inside a think element" in prepared.warnings[0]


def test_each_timed_word_is_shown_and_each_shown_word_is_timed():
    for seed in range(150):
        text = replies.reply(random.Random(seed))
        letters = "".join(filter(str.isalnum, shown(text, limit=30)))
        timed = "".join(filter(str.isalnum, "".join(word.text for word in timed_words(text, limit=30))))
        assert timed == letters and "hush" not in letters.lower(), text


@pytest.mark.parametrize(
    ("before", "text", "after", "spoken"),
    [
        ("We have 12 ", "apples on the table.", "", "apples on the table."),
        ("Open the door.", "in the garden", "", "in the garden"),
        ("", "We have 12", "apples.", "We have twelve"),
        ("<think>", "Hello", "</think>", "Hello"),
        ("See [this](", "word", ")", "word"),
        ("```\n", "<!-- hush -->Hello", "", "Hello"),
        ("Your PIN is ", "4821", "", "four eight two one"),
        ("", "They won 3-1", " at home", "They won three to one"),
    ],
)
def test_neighbours_are_cues_and_no_more(beside, before, text, after, spoken):
    assert beside(before, text, after) == spoken


def test_a_term_does_not_reach_across_an_edge(beside):
    assert beside("New ", "York is big", "", glossary="New York: the city") == "York is big"


@pytest.mark.parametrize("seeds", [range(600), slow(range(600, 4000))])
def test_no_neighbour_takes_a_word_or_gives_one(beside, seeds):
    parts = [
        *NUMBERS,
        *SIGNS,
        *UNITS,
        *WORDS,
        *MARKUP,
        *SILENCING * 2,
        *[" "] * 30,
        *["hush"] * 30,
        "www.",
        "@",
    ]
    plain = ["in", "apples", "com", "am", "million", "the", "org", "dollars", "percent", "years", "street"]
    for seed in seeds:
        draw = random.Random(seed)
        before, after = ("".join(draw.choices(parts, k=draw.randint(0, 4))) for _ in range(2))
        words, lang = draw.choices(plain, k=2), draw.choice(["en", "en", "zh", "es"])
        assert replies.words([beside(before, " ".join(words), after, lang)]) == words, (before, after, lang)
        spoken = beside(before, draw.choice(["7", "7 apples 7", "17%"]), after, "en").lower()
        assert re.search("seven|siete|july|七", spoken) and not re.search(r"hush|\d", spoken), (
            before,
            after,
            spoken,
        )


def test_a_neighbour_that_is_past_a_limit_refuses_nothing(beside):
    with pytest.raises(InvalidInput):
        beside("", "> " * 60 + "deep", "")
    assert beside("> " * 60 + "deep", "Hello", "") == "Hello"
