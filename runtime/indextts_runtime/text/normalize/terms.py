"""Puts a glossary's readings in place of its terms."""

import re
from collections.abc import Iterator
from itertools import accumulate

from ...errors import InvalidInput
from ..characters import clean_characters
from ..spans.addresses import ADDRESS
from ..traced import TracedText
from .glossary import ANY_LANGUAGE, CASE_SENSITIVE, Glossary
from .phrases import Phrases

# `\w` would not do, because Chinese and Japanese have no spaces to tell where a word ends.
WORD_CHARACTER = re.compile(
    "[0-9A-Za-zÀ-ÖØ-öø-ɏ\u0386-\u04ff\u05d0-\u05ea\u0621-\u064a\u0900-\u0963\u0970-\u0dff\u1e00-\u1eff]"
)
TOKEN = re.compile(rf"{WORD_CHARACTER.pattern}+|\s+|.")  # A term is a run of whole tokens.
MAX_GROWTH = 20  # A short term with a long reading could otherwise turn a small request into a huge text.


class Terms:
    """Finds a glossary's terms as whole words, in any letter case unless a term says otherwise.

    If two terms differ only in case, each matches its own spelling, and the later one matches all others.
    """

    def __init__(self, glossary: Glossary) -> None:
        self._exact = {_clean(term): entry for term, entry in glossary.items()}
        self._exact.pop("", None)  # Cleaning leaves nothing of a term such as an emoji.
        entries = self._exact.items()
        self._folded = {term.lower(): entry for term, entry in entries if CASE_SENSITIVE not in entry}
        self._phrases: dict[str, tuple[Phrases, Phrases]] = {}

    def apply(self, text: TracedText, language: str) -> TracedText:
        parts, done, added = [], 0, 0
        for start, end in self._find(text.text, language) if self._exact else ():
            term = " ".join(text.text[start:end].replace("’", "'").split())
            entry = self._exact.get(term) or self._folded.get(term.lower(), {})
            if not (reading := entry.get(language) or entry.get(ANY_LANGUAGE)):
                continue
            added += len(reading)
            if added > MAX_GROWTH * (len(text.text) + MAX_GROWTH):
                raise InvalidInput("glossary", f"may make the text at most {MAX_GROWTH} times as long")
            # `.json` in `a.json` must not run into the word before it.
            words = _clean(reading)
            if start > 0 and WORD_CHARACTER.match(text.text, start - 1):
                words = " " + words
            if WORD_CHARACTER.match(text.text, end):
                words += " "
            if words != text.text[start:end]:
                parts += [text[done:start], TracedText(words, [text.origins[start]] * len(words))]
                done = end
        return TracedText.join([*parts, text[done:]])

    def _find(self, text: str, language: str) -> Iterator[tuple[int, int]]:
        """Yields the places of the terms that have a reading in this language, the longest first at each."""
        sensitive, folded = self._phrases_of(language)
        typed = TOKEN.findall(text.replace("’", "'"))
        starts = list(accumulate(map(len, typed), initial=0))
        tokens = [" " if token.isspace() else token for token in typed]
        lengths = map(max, sensitive.longest(tokens), folded.longest([token.lower() for token in tokens]))
        in_addresses = {
            at for found in ADDRESS.finditer(text) for at in range(found.start() + 1, found.end())
        }
        done = 0
        for first, length in enumerate(lengths):
            if length and first >= done and starts[first] not in in_addresses:
                done = first + length
                yield starts[first], starts[done]

    def _phrases_of(self, language: str) -> tuple[Phrases, Phrases]:
        """Returns the terms that keep their case, and the others in lower case."""
        if language not in self._phrases:
            sensitive, folded = [], []
            for term, entry in self._exact.items():
                if language not in entry and ANY_LANGUAGE not in entry:
                    continue
                if CASE_SENSITIVE in entry:
                    sensitive.append(TOKEN.findall(term))
                else:
                    folded.append([token.lower() for token in TOKEN.findall(term)])
            self._phrases[language] = Phrases(sensitive), Phrases(folded)
        return self._phrases[language]


def _clean(text: str) -> str:
    return " ".join(clean_characters(TracedText.typed(text)).text.replace("’", "'").split())
