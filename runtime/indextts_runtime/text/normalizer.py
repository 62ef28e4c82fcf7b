"""Rewrites text as it should be spoken."""

import re
from functools import partial

from .abbreviations import expand_abbreviations
from .addresses import read_addresses
from .characters import clean_characters, simplify_chinese
from .glossary import Glossary
from .grammars import Grammars
from .japanese import divide_words
from .languages import stretches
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
    def __init__(self, glossary: Glossary, marks_readings: bool) -> None:
        self._terms = Terms(glossary)
        self._marked = marks_readings
        self._nemo = NemoGrammars()

    def normalize(self, passages: list[TracedText], language: str, warnings: list[str]) -> list[TracedText]:
        grammars = Grammars(self._nemo, warnings)
        return [self._passage(passage, language, grammars, warnings) for passage in passages]

    def _passage(
        self, text: TracedText, language: str, grammars: Grammars, warnings: list[str]
    ) -> TracedText:
        text = hide_annotations(clean_characters(decode_entities(text)), self._marked)
        text = mark_line_ends(strip_markup(text))
        text = TracedText.join(
            self._words(stretch, spoken, grammars, warnings) for stretch, spoken in stretches(text, language)
        )
        if language in (*LANGUAGES, "zhen"):
            text = drop_symbols(text, warnings)
        text = show_readings(tidy_punctuation(text))
        return divide_words(text, warnings) if language == "ja" else text

    def _words(self, text: TracedText, language: str, grammars: Grammars, warnings: list[str]) -> TracedText:
        # A glossary's reading may itself hold an annotation, pinyin or a number.
        text = hide_annotations(self._terms.apply(text, language), self._marked)
        if language not in LANGUAGES:
            if DIGIT.search(text.text):
                warnings.append(f"numbers in lang '{language}' reach the model as typed; write them as words")
            return text

        wording = Wording(language)
        text = read_addresses(text, wording)
        if language == "zh":
            text = simplify_chinese(hide_pinyin(text, self._marked))
        text = read_comparisons(text, wording)
        if DIGIT.search(text.text):
            grammars.load(language)  # So that a missing one is reported.
        text = expand_abbreviations(text, language)
        text = NumberReader(wording, partial(grammars.read, language)).read(text)
        return read_symbols(text, wording)
