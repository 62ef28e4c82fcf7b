"""Holds what the readers know of each language. The knowledge itself is in the YAML files beside this one."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

LANGUAGES = ("en", "zh", "ja", "es", "ar")
LETTER = "A-Za-zÀ-ÖØ-öø-ÿ\u0621-\u064a"  # These are the letters of the languages that have spaces.
IS_LETTER = re.compile(f"[{LETTER}]")
LEAD_MARKS = ' :：#.(（"“*|'
MAX_LINKS = 3


class Lexicon:
    """One language's words, tables and cues. A table that its file lacks is empty."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.space = "" if code in ("zh", "ja") else " "
        shared, own = load("shared"), load(code)
        self._tables = {name: shared.get(name, {}) | own.get(name, {}) for name in shared | own}
        self._cues = {name: tuple(word.lower() for word in words) for name, words in own["cues"].items()}
        self._anywhere = {name: _whole_words(words) for name, words in self._cues.items()}
        self.leads = lru_cache(16)(self._leads)

    def __getitem__(self, key: str) -> str:
        """Returns a word, or a template with `{}` where a number goes."""
        return str(self._tables["words"][key])

    def table(self, name: str) -> dict[str, Any]:
        return self._tables.get(name, {})

    def cue(self, name: str) -> tuple[str, ...]:
        return self._cues.get(name, ())

    def join(self, *words: str) -> str:
        return self.space.join(filter(None, words))

    def spaced(self, key: str) -> str:
        """Returns a word with a space on each side, unless it is written in Chinese or Japanese."""
        space = " " if self[key].isascii() else self.space
        return space + self[key] + space

    def ends_with(self, text: str, cue: str) -> bool:
        """Tells whether a text in lower case ends with a whole word of the cue."""
        words = self._cues.get(cue, ())
        return text.endswith(words) and any(
            text.endswith(word) and _is_boundary(text, len(text) - len(word)) for word in words
        )

    def starts_with(self, text: str, cue: str) -> bool:
        words = self._cues.get(cue, ())
        return text.startswith(words) and any(
            text.startswith(word) and _is_boundary(text, len(word)) for word in words
        )

    def is_word(self, text: str, cue: str) -> bool:
        return text in self._cues.get(cue, ())

    def contains(self, text: str, cue: str) -> bool:
        return cue in self._anywhere and bool(self._anywhere[cue].search(text))

    def _leads(self, before: str) -> list[str]:
        """Returns the text in lower case, and again without each link word at its end, such as "is"."""
        leads = [before.lower().rstrip(LEAD_MARKS)]
        while len(leads) <= MAX_LINKS and self.ends_with(leads[-1], "link"):
            link = max((word for word in self._cues["link"] if leads[-1].endswith(word)), key=len)
            leads.append(leads[-1].removesuffix(link).rstrip(LEAD_MARKS))
        return leads


@cache
def lexicon_of(code: str) -> Lexicon:
    return Lexicon(code)


@cache
def load(name: str) -> dict[str, Any]:
    # The base loader keeps `no` and `007` as text.
    return dict(yaml.load(Path(__file__).with_name(f"{name}.yaml").read_bytes(), Loader=yaml.BaseLoader))


@cache
def abbreviations() -> set[str]:
    """Returns what any language's tables spell out, in lower case and without the full stop."""
    tables = (
        table
        for name in ("shared", *LANGUAGES)
        for key, table in load(name).items()
        if key not in ("words", "cues")
    )
    return {word.lower() for table in tables for entry in table for word in re.split(r"[. ]", entry) if word}


def any_of(texts: Iterable[str]) -> str:
    """Returns a pattern for any of these texts, the longest first. It also works in a verbose pattern."""
    return f"(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"


def _whole_words(words: Iterable[str]) -> re.Pattern[str]:
    spaced = [word for word in words if IS_LETTER.match(word)]
    others = [word for word in words if not IS_LETTER.match(word)]
    return re.compile(f"(?<![{LETTER}]){any_of(spaced)}(?![{LETTER}])|{any_of(others)}")


def _is_boundary(text: str, at: int) -> bool:
    return not (at and IS_LETTER.match(text, at - 1) and IS_LETTER.match(text, at))
