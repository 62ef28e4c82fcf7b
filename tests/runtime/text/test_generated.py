"""Seeded texts of numbers, signs, units and markup in every order: nothing raises, and no digit is lost."""

import logging
import random
import re

import pytest

from indextts_runtime.text.frontend import spoken_form
from indextts_runtime.text.lexicon import LANGUAGES
from indextts_runtime.text.spans import amounts, latex
from tests.support.text import prepare, said
from tests.support.tiers import slow

# Each number has one 7, and each word for it holds the language's "seven". So the sevens can be counted.
# The seventh month is said by its name.
SEVEN = "seven|七|siete|sete|s[eé]pt|سبا?ع|سابع|july|julio|يوليو"
PINYIN = re.compile(r"\b[A-Z]+[1-5]\b")  # The model is given a tone as a digit.
NUMBERS = [
    "7", "17", "70", "07", "107", "1907", "2027", "7.5", "0.07", ".7", "1,700", "7,5", "7 000", "1/7",
    "10:17", "7:30", "2027-03-04", "3/17/26", "555-0107", "593027", "21893097", "1.2.7", "7" + "0" * 20,
    "７", "٧",
]  # fmt: skip
OTHER_NUMBERS = ["0", "1", "2", "00", "12", "2.", "100", "1999", "½", "IV", "X"]
SIGNS = [*"+-−–—~×x*/÷=<>≤±%‰$€£¥#&@^°'\":;,.!?()√→…·|\\_", "US$", "->", "<=", "**", " - ", "，", "。", "〜"]
UNITS = [
    "km", "m", "s", "k", "M", "bn", "kg", "°C", "m²", "mph", "/h", "/mo", "in", "A", "th", "º", "er",
    "pm", "h", "万", "年", "月", "日", "元", "后", "時", "million", "USD", "w", "sq ft", "μg",
]  # fmt: skip
WORDS = [
    "code", "call", "the", "May", "Fig.", "No.", "Dr.", "won", "on", "room", "满", "比分", "尾号", "el",
    "siglo", "a",
]  # fmt: skip
MARKUP = [
    "**", "_", "`", "~~", "\n", "\n\n", "\n- ", "\n# ", "\n> ", "\n1. ", "\n| ", " | ", "\n|---|---|\n",
    "<b>", "</b>", "<sup>", "</sup>", "<sub>", "</sub>", "<br>", "&amp;", "$", "$$", "\\(", "\\)",
    "\\frac{", "}{", "}", "\\sqrt", "^{", "\\text{", "\\times ", '<say-as interpret-as="digits">',
    "</say-as>", '<break time="5ms"/>', "✅",
]  # fmt: skip
# These drop their content by design, so they are only in the texts whose digits are not counted.
SILENCING = [
    "[", "]", "](", "<!--", "-->", "<think>", "</think>", "\n```", "[^", "<a|", "²", "\n---\n",
    "\\begin{a}",
]  # fmt: skip


def generated(seed):
    choose = random.Random(seed)
    groups = [NUMBERS, OTHER_NUMBERS, SIGNS, UNITS, WORDS, MARKUP, [" "], SILENCING]
    weights = [5, 2, 5, 3, 2, 3, 5, 2 * (seed % 4 == 0)]
    parts = [choose.choice(group) for group in choose.choices(groups, weights, k=choose.randint(1, 12))]
    return "".join(parts) + " end", LANGUAGES[seed % len(LANGUAGES)], seed % 4 != 0


@pytest.mark.parametrize("seeds", [range(1500), slow(range(1500, 8000))], ids=["few", "many"])
def test_nothing_raises_and_no_digit_is_lost(seeds):
    faults = []
    for seed in seeds:
        text, lang, counts_digits = generated(seed)
        warnings = []
        if not counts_digits:
            text = "Go. " + text
        words = spoken_form(text, lang, {}, warnings)
        spoken = words.replace(" ", "").lower()
        typed_sevens = len(re.findall("[7７٧]", text))
        spoken_sevens = len(re.findall(SEVEN, spoken))
        is_lost = counts_digits and spoken_sevens < typed_sevens
        has_digit = counts_digits and re.search(r"\d", PINYIN.sub("", words))
        if is_lost or has_digit or any("read plainly" in warning for warning in warnings):
            faults.append((seed, lang, text, spoken))
        spoken.encode()
    assert not faults, f"{len(faults)} faults, such as {faults[:40]}"


def test_a_reader_that_raises_costs_only_its_own_span_and_is_logged_without_the_text(monkeypatch):
    logged = []
    monkeypatch.setattr(logging, "error", lambda form, *values: logged.append(form % values))
    monkeypatch.setattr(amounts.Amount, "read", lambda self, span: int(span[0]))
    monkeypatch.setattr(latex._Reader, "read", lambda self: 1 / 0)
    prepared = prepare("2.5", "On May 3 it rose 25% to $x+1$.", "en")
    assert prepared.segments[0].spoken == "On May third it rose two five percent to x plus one."
    assert prepared.warnings == [
        f"'{typed}' could not be read as a whole, so it is read plainly" for typed in ("25%", "x+1")
    ]
    assert len(logged) == 1 and logged[0].endswith("ValueError") and "25%" not in logged[0]


def test_a_formula_that_is_too_deep_to_parse_loses_no_word():
    assert said("$" + "{" * 240 + "x+7" + "}" * 240 + "$ end").endswith("seven end")
