"""The work on a text grows no faster than its input, and past a limit it is refused at once.

Calls are counted, since a test may not measure time. `make bench-text` times these, and searches for others.
"""

import json
import random
import re
import sys
from unittest import mock

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.normalize.phrases import Phrases
from tests.support.text import said, tokenizer
from tests.support.tiers import slow


def table(columns, rows):
    return "|a" * columns + "|\n" + "|-" * columns + "|\n" + "b\n" * rows


def calls(lang="en", split="", text="Go.", glossary="", before=""):
    """Counts the calls of functions that one request takes, and gives its refusal if it has one."""
    count, refusal = 0, ""

    def note(frame, event, argument):
        nonlocal count
        count += 1

    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        preparer = TextPreparer(tokenizer("2.5"), 600, {})
        sys.setprofile(note)
        try:
            if split:
                preparer.sentence_ends(text, lang, glossary, before, split, False)
            else:
                preparer.prepare(text, lang, None, True, glossary, before).transcripts()
        except InvalidInput as error:
            refusal = str(error)
        finally:
            sys.setprofile(None)
    return count, refusal


def assert_linear(inputs_of, **options):
    calls(**options, **inputs_of(10))
    (small, _), (large, refusal) = (calls(**options, **inputs_of(size)) for size in (12, 120))
    assert large < 12 * small and not refusal


@pytest.mark.parametrize("lang", ["en", slow("zh"), slow("es")])
@pytest.mark.parametrize("split", ["", "sentence"])
@pytest.mark.parametrize(
    "piece",
    [
        "$1-2 m/s, and so on. ",
        "[a. B](b) **1** go on. ",
        "So $x^2$ is it. ",
        "| 1 | 2 | to a row |\n",
        "<think>a</think>Go. ",
    ],
)
def test_the_work_grows_with_the_text(piece, split, lang):
    assert_linear(lambda size: {"text": piece * size * 3}, lang=lang, split=split)


@pytest.mark.parametrize("piece", ["a 2-3 x (b / ", "x = 1 - ", "1,"])
def test_the_work_grows_with_one_long_expression(piece):
    assert_linear(lambda size: {"text": piece * size + ")" * size + " = 1"})


@pytest.mark.parametrize("place", ["text", "before"])
def test_the_work_grows_with_a_table_and_not_with_its_missing_cells(place):
    assert_linear(lambda size: {place: table(size, size).replace("a", "an apple").replace("b", "a bell")})


def test_the_work_grows_with_a_glossary_whose_terms_begin_alike():
    def inputs_of(size):
        terms = {"a " * size * 2 + f"x{number}": "b" for number in range(20)}
        return {"glossary": json.dumps(terms), "text": "a " * size * 40}

    assert_linear(inputs_of)


@pytest.mark.parametrize(
    ("inputs", "refusal"),
    [
        ({"text": table(256, 256)}, "text may have tables of at most 20,000 cells; one has 257 rows of 256"),
        ({"text": "> " * 60 + "deep"}, "text may nest quotes and lists at most 40 and 20 deep"),
        ({"glossary": "[" * 500}, "glossary may nest at most 8 levels deep"),
        ({"glossary": "[" * 50_000}, "nest"),
        ({"text": "a " * 45, "glossary": "a: " + "b" * 999}, "glossary may make the text at most 20 times"),
        (
            {"glossary": "a: &x " + "b" * 9000 + "".join(f"\nt{n}: *x" for n in range(3000))},
            "at most 256 aliases",
        ),
    ],
)
def test_past_a_limit_the_refusal_is_quick(inputs, refusal):
    count, message = calls(**inputs)
    assert refusal in message and count < 100_000


def test_up_to_the_limits_nothing_is_lost():
    assert said("> " * 40 + "deep") == "deep"
    assert said("".join("  " * depth + "- deep\n" for depth in range(20))).count("deep") == 20
    assert said(">" * 70 + "\nNews") == "News"
    assert said("| a | b |\n|---|---|\n| c |\n| d | e | f |") == "a, b. c. d, e, f"


def test_the_longest_phrase_is_found_at_every_place():
    draw = random.Random(0)
    for _ in range(200):
        phrases = ["".join(draw.choices("ab", k=draw.randint(1, 5))) for _ in range(4)]
        text, pattern = (
            "".join(draw.choices("ab", k=20)),
            re.compile("|".join([*sorted(phrases, key=len)[::-1], ""])),
        )
        assert Phrases(phrases).longest(text) == [len(pattern.match(text, at)[0]) for at in range(20)]


def test_a_glossary_may_add_only_so_much_to_a_long_text():
    with pytest.raises(InvalidInput, match="glossary may add at most 40,000 characters"):
        said("a " * 9999, glossary={"a": {"*": "1/" * 20}})
