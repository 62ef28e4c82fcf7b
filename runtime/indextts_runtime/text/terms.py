"""Puts a glossary's readings in place of its terms."""

import re
from collections import defaultdict

from .addresses import ADDRESS
from .characters import clean_characters
from .glossary import ANY_LANGUAGE, Glossary
from .traced import TracedText

# Not `\w`: Chinese and Japanese have no spaces to tell where a word ends.
WORD_CHARACTER = re.compile("[0-9A-Za-zÀ-ÖØ-öø-ɏ\u0400-\u04ff\u0621-\u064a]")
OUTSIDE_WORD = f"(?!(?<={WORD_CHARACTER.pattern}){WORD_CHARACTER.pattern})"


class Terms:
    def __init__(self, glossary: Glossary) -> None:
        """Of two terms that differ only in case, each keeps its own spelling, and the later gets the rest."""
        self._exact = {key: entry for term, entry in glossary.items() if (key := _clean(term))}
        self._folded = {term.lower(): entry for term, entry in self._exact.items()}
        self._patterns: dict[str, re.Pattern[str] | None] = {}

    def apply(self, text: TracedText, language: str) -> TracedText:
        def rewrite(match: re.Match[str]) -> str:
            term = " ".join(match[0].split())
            entry = self._exact.get(term) or self._folded.get(term.lower(), {})
            reading = entry.get(language) or entry.get(ANY_LANGUAGE)
            if not reading:
                return match[0]
            # `.json` in `a.json` must not run into the word before it.
            before = WORD_CHARACTER.match(match.string[max(0, match.start() - 1) : match.start()])
            after = WORD_CHARACTER.match(match.string, match.end())
            return " " * bool(before) + _clean(reading) + " " * bool(after)

        if language not in self._patterns:
            self._patterns[language] = self._pattern(language)
        pattern = self._patterns[language]
        return text.replace(pattern, rewrite) if pattern else text

    def _pattern(self, language: str) -> re.Pattern[str] | None:
        """An address is matched too, so that no term is found inside it."""
        terms = [term for term, entry in self._exact.items() if entry.keys() & {language, ANY_LANGUAGE}]
        # Grouped by first letter, which makes a large glossary much quicker to search.
        endings = defaultdict(list)
        for term in sorted(terms, key=len, reverse=True):
            endings[term[0].lower()[0]].append(r"\s+".join(map(re.escape, term[1:].split(" "))))
        choices = "|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in endings.items())
        return re.compile(f"{OUTSIDE_WORD}(?i:{choices}){OUTSIDE_WORD}|{ADDRESS.pattern}") if terms else None


def _clean(text: str) -> str:
    return " ".join(clean_characters(TracedText.typed(text)).text.split())
