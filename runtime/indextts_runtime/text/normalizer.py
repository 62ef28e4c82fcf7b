"""Rewrites text as it should be spoken."""

import re
from functools import partial

from .abbreviations import expand_abbreviations
from .addresses import read_addresses
from .characters import clean_characters, simplify_chinese
from .glossary import Glossary
from .grammars import Grammars
from .japanese import divide_words
from .languages import split_by_language
from .markup import decode_entities, mark_line_ends, strip_markup
from .nemo import NemoGrammars
from .numbers import NumberReader
from .readings import hide_annotations, hide_pinyin, show_readings
from .symbols import drop_symbols, read_comparisons, read_symbols, tidy_punctuation
from .terms import Terms
from .traced import TracedText
from .wording import LANGUAGES, Wording

DIGIT = re.compile(r"\d")


class Normalizer:
    """Runs the steps of text normalisation in order, from markup to numbers to punctuation."""

    def __init__(self, glossary: Glossary, marks_readings: bool) -> None:
        self._terms = Terms(glossary)
        self._marks_readings = marks_readings
        self._nemo = NemoGrammars()

    def normalize(self, sections: list[TracedText], language: str, warnings: list[str]) -> list[TracedText]:
        """Normalises the sections between one request's breaks, which share its allowance of NeMo's time."""
        grammars = Grammars(self._nemo, warnings)
        return [self._normalize_section(section, language, grammars, warnings) for section in sections]

    def _normalize_section(
        self, text: TracedText, language: str, grammars: Grammars, warnings: list[str]
    ) -> TracedText:
        text = clean_characters(decode_entities(text))
        text = hide_annotations(text, self._marks_readings)
        text = mark_line_ends(strip_markup(text))
        text = TracedText.join(
            self._write_out(sentences, their_language, grammars, warnings)
            for sentences, their_language in split_by_language(text, language)
        )
        if language in (*LANGUAGES, "zhen"):
            text = drop_symbols(text, warnings)
        text = show_readings(tidy_punctuation(text))
        return divide_words(text, warnings) if language == "ja" else text

    def _write_out(
        self, text: TracedText, language: str, grammars: Grammars, warnings: list[str]
    ) -> TracedText:
        """Turns the terms, addresses, abbreviations, numbers and symbols of one language into words."""
        # A glossary's reading may itself hold an annotation, pinyin or a number.
        text = hide_annotations(self._terms.apply(text, language), self._marks_readings)
        if language not in LANGUAGES:
            if DIGIT.search(text.text):
                warnings.append(f"numbers in lang '{language}' reach the model as typed; write them as words")
            return text

        wording = Wording(language)
        text = read_addresses(text, wording)
        if language == "zh":
            text = simplify_chinese(hide_pinyin(text, self._marks_readings))
        text = read_comparisons(text, wording)
        if DIGIT.search(text.text):
            grammars.load(language)  # This warns if the grammar is missing.
        text = expand_abbreviations(text, language)
        text = NumberReader(wording, partial(grammars.read, language)).read(text)
        return read_symbols(text, wording)
