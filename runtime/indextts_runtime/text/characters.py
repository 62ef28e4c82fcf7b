"""Gives each character one plain form, and removes those that make no sound."""

import re
import unicodedata
from functools import cache
from typing import Any

from opencc import OpenCC

from .languages import HAN
from .traced import TracedText, rules

PLAIN = {
    **{mark: mark for mark in "，。！？；（）°ºª"},  # Unlike `,`, the wide comma is never part of a number.
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("\t™℠ℹ", " "),
    **dict.fromkeys("´ʼ′", "'"),
    **dict.fromkeys("‐‑", "-"),
    **dict.fromkeys("〜∼", "~"),
    "″": '"',
    **{mark: mark for mark in "〒♭"},
    **{vowel: vowel for vowel in "\u0e33\u0eb3"},  # Nobody types the Thai or Lao "am" as its two parts.
    "―": "—",
    "≦": "≤",
    "≧": "≥",
    "∶": ":",
    "∕": "/",
    "№": "#",
    "٫": ".",
    "٬": ",",
    "٪": "%",
    "ـ": "",  # It only stretches an Arabic word.
}
# These are joiners, fillers and variation selectors.
INVISIBLE = re.compile("[\u034f\u115f\u1160\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
FIRST_EMOJI = "\U0001f000"
HAN_RUN = re.compile(f"{HAN.pattern}+")


def _plain(match: re.Match[str]) -> str:
    """Returns what stands for one character that is not printable ASCII."""
    character = match[0]
    category = unicodedata.category(character)
    if character in PLAIN:
        return PLAIN[character]
    # Controls and enclosing marks are silent.
    if category in ("Cc", "Cf", "Me") or INVISIBLE.match(character):
        return ""
    if category == "Nd":  # A digit of any writing system becomes an ASCII digit.
        return str(unicodedata.decimal(character))
    plain = unicodedata.normalize("NFKC", character).replace("⁄", "/")
    if category == "No" and plain != character:  # ½ and ① must not run into a digit beside them.
        return f" {plain} "
    is_picture = category in ("So", "Sk") and (plain == character or character >= FIRST_EMOJI)
    # Emoji newer than Python's tables are unassigned. Han characters that new lie above them.
    is_unassigned = category in ("Co", "Cn") and not HAN.match(character)
    return " " if is_picture or is_unassigned or category == "Zs" else plain


def _power(match: re.Match[str]) -> str:
    gap = " " if match.string[match.end() : match.end() + 1].isdecimal() else ""
    return "^" + unicodedata.normalize("NFKC", match[0]) + gap


CLEANING = rules(
    (r"\r\n", "\n"),
    ("[⁺⁻]?[⁰¹²³⁴-⁹]+|ⁿ", _power),  # x² becomes x^2.
    (r"[^\n -~]", _plain),
    # A letter and its combining accents become one character.
    (r"\w[\u0300-\u036f\u3099\u309a]{1,4}", lambda match: unicodedata.normalize("NFC", match[0])),
)


def _visible(match: re.Match[str]) -> str:
    plain = "\n" if match[0] == "\r\n" else _plain(match)
    return plain if plain in ("", "\n") or match[0].isspace() else match[0]


def remove_invisible(text: TracedText) -> TracedText:
    """Does the part of cleaning that a parser of markup needs: one kind of space and of line end."""
    return text.replace(re.compile(r"\r\n|[^\n -~\u4e00-\u9fff]"), _visible)


def clean_characters(text: TracedText) -> TracedText:
    return text.apply(CLEANING)


def simplify_chinese(text: TracedText) -> TracedText:
    """Converts traditional characters, most of which IndexTTS-2's vocabulary lacks.

    OpenCC chooses by the whole word, as a character such as 乾 needs.
    """
    simplified = HAN_RUN.sub(_simplify_run, text.text)
    return TracedText(simplified.replace("妳", "你"), text.origins)


def _simplify_run(run: re.Match[str]) -> str:
    simplified: str = _converter().convert(run[0])
    # The origins stay as they are, so the length must not change.
    return simplified if len(simplified) == len(run[0]) else run[0]


@cache
def _converter() -> Any:
    return OpenCC("t2s")
