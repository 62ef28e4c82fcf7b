"""Puts a glossary's readings in place of its terms."""

import re
from collections import defaultdict

from ...errors import InvalidInput
from ..characters import clean_characters
from ..spans.addresses import ADDRESS
from ..traced import TracedText
from .glossary import ANY_LANGUAGE, CASE_SENSITIVE, Glossary

# `\w` would not do, because Chinese and Japanese have no spaces to tell where a word ends.
WORD_CHARACTER = re.compile("[0-9A-Za-zÀ-ÖØ-öø-ɏ\u0400-\u04ff\u0621-\u064a]")
OUTSIDE_WORD = f"(?!(?<={WORD_CHARACTER.pattern}){WORD_CHARACTER.pattern})"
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
        self._patterns: dict[str, re.Pattern[str] | None] = {}

    def apply(self, text: TracedText, language: str) -> TracedText:
        added = 0

        def rewrite(match: re.Match[str]) -> str:
            nonlocal added
            term = " ".join(match[0].replace("’", "'").split())
            entry = self._exact.get(term) or self._folded.get(term.lower(), {})
            reading = entry.get(language) or entry.get(ANY_LANGUAGE)
            if not reading:
                return match[0]
            added += len(reading)
            if added > MAX_GROWTH * (len(text.text) + MAX_GROWTH):
                raise InvalidInput("glossary", f"may make the text at most {MAX_GROWTH} times as long")
            # `.json` in `a.json` must not run into the word before it.
            words = _clean(reading)
            if match.start() > 0 and WORD_CHARACTER.match(match.string, match.start() - 1):
                words = " " + words
            if WORD_CHARACTER.match(match.string, match.end()):
                words += " "
            return words

        if language not in self._patterns:
            self._patterns[language] = self._pattern(language)
        pattern = self._patterns[language]
        return text.replace(pattern, rewrite) if pattern else text

    def _pattern(self, language: str) -> re.Pattern[str] | None:
        """Returns a pattern for the terms that have a reading in this language, or None if none has."""
        terms = [term for term, entry in self._exact.items() if language in entry or ANY_LANGUAGE in entry]
        if not terms:
            return None
        # Grouping the terms by their first letter makes a large glossary much quicker to search.
        endings = defaultdict(list)
        for term in sorted(terms, key=len, reverse=True):
            rest = _literal(term[1:])
            if CASE_SENSITIVE in self._exact[term]:
                rest = f"(?-i:(?<={_literal(term[0])}){rest})"
            endings[term[0].lower()[0]].append(rest)  # The lower case of İ is two characters.
        choices = "|".join(f"{_literal(first)}(?:{'|'.join(rest)})" for first, rest in endings.items())
        # An address is matched too, so that no term is found inside it.
        return re.compile(f"{OUTSIDE_WORD} (?i:{choices}) {OUTSIDE_WORD} | {ADDRESS.pattern}", re.VERBOSE)


def _literal(text: str) -> str:
    """Returns a pattern for the text, with any spaces between its words and either apostrophe."""
    return r"\s+".join(map(re.escape, text.split(" "))).replace("'", "['’]")


def _clean(text: str) -> str:
    return " ".join(clean_characters(TracedText.typed(text)).text.replace("’", "'").split())
