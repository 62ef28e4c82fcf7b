"""Rewrites text as it should be spoken."""

import re
from bisect import bisect_left
from functools import partial

from indextts_protocol.text.sentences import OWN_ENDS

from ...errors import InvalidInput
from ..characters import clean_characters, simplify_chinese
from ..japanese import divide_words
from ..languages import HAN, Languages
from ..lexicon import LANGUAGES, lexicon_of
from ..locales.reader import locale_reader
from ..markup.inserts import INSERT, NO, YES, Inserts
from ..markup.loose_marks import mark_line_ends
from ..nemo import NemoGrammars
from ..readings import hide_annotations, hide_pinyin, show_readings
from ..spans.scanner import Scanner
from ..traced import TracedText
from .grammars import Grammars
from .symbols import drop_symbols, tidy_punctuation
from .terms import Terms

MAX_ADDED = 40_000  # The glossary's readings may add so many characters to a request's text.
# Chinese is often typed with spaces around its numbers, which would hide them from their neighbours.
SPACE_BESIDE_NUMBER = re.compile(rf"(?<={HAN.pattern}) (?=[\d{INSERT}])|(?<=[\d%{INSERT}]) (?={HAN.pattern})")
STOP_AFTER_AN_END = re.compile(rf"(?<=[{OWN_ENDS}])\.")  # The end of a line is given one.
GREEK_QUESTION_MARK = re.compile(";")
WHOLE_NUMBERS = ("formula", "cardinal", "number", "ordinal")  # Other inserts are read digit by digit.


class Normalizer:
    """Reads the sections of one request, after its markup. They share an allowance of NeMo's time."""

    def __init__(
        self,
        terms: Terms,
        nemo: NemoGrammars,
        marks_readings: bool,
        languages: Languages,
        inserts: Inserts,
        warnings: list[str],
    ) -> None:
        self._terms, self._marks_readings, self._languages = terms, marks_readings, languages
        self._inserts, self._warnings = inserts, warnings
        self._grammars = Grammars(nemo, warnings)
        self._added = 0

    def normalize(self, text: TracedText, language: str, is_guessed: bool, own: range) -> TracedText:
        """Returns the spoken form of the typed places `own`. The rest of `text` is only cues to it."""
        text = mark_line_ends(text).replace(STOP_AFTER_AN_END, "")
        if language == "el":
            text = text.replace(GREEK_QUESTION_MARK, "?")
        runs = self._languages.split(text, language, is_guessed)
        text = TracedText.join(self._write_out(run, run_language, own) for run, run_language in runs)
        if language in (*LANGUAGES, "zhen"):
            text = drop_symbols(text, self._warnings)
        text = show_readings(tidy_punctuation(text))
        is_divided = language == "ja" and self._languages.spaces_japanese
        return divide_words(text, self._warnings) if is_divided else text

    def _write_out(self, run: TracedText, language: str, own: range) -> TracedText:
        """Turns the terms and the spans of one language into words."""
        if not (text := run.between(own.start, own.stop)).text:
            return text
        # A glossary's reading may itself hold an annotation, pinyin or a number.
        text = hide_annotations(self._with_terms(text, language), self._marks_readings)
        if language not in LANGUAGES:
            return self._by_locale(text, language)
        if language == "zh":
            text = hide_pinyin(text, self._marks_readings)
        text = TracedText.join([run.between(-1, own.start), text, run.between(own.stop, own.stop + 1)])
        if language == "zh":
            text = text if self._languages.keeps_traditional else simplify_chinese(text)
            text = text.replace(SPACE_BESIDE_NUMBER, "")
        grammar = partial(self._grammars.read, language)
        scanner = Scanner(lexicon_of(language), grammar, self._inserts, self._warnings)
        return scanner.read(
            text, range(bisect_left(text.origins, own.start), bisect_left(text.origins, own.stop))
        )

    def _with_terms(self, text: TracedText, language: str) -> TracedText:
        longer = self._terms.apply(text, language)
        self._added += len(longer.text) - len(text.text)
        if self._added > MAX_ADDED:
            raise InvalidInput("glossary", f"may add at most {MAX_ADDED:,} characters to the text")
        return longer

    def _by_locale(self, text: TracedText, language: str) -> TracedText:
        """Reads a language that has no lexicon. What the markup set aside is put back first."""
        origins = text.origins

        def content(mark: re.Match[str]) -> str:
            insert = self._inserts[origins[mark.start()]]
            return (
                re.sub(r"(?<=\d)(?=\d)", " ", insert.content)
                if insert.kind not in WHOLE_NUMBERS
                else insert.content
            )

        text = text.replace(re.compile(INSERT), content)
        text = clean_characters(text.replace(re.compile(f"[{YES}{NO}]"), " "))
        if reader := locale_reader(language):
            text = reader.read(text, self._warnings)
        text = text.replace(re.compile(r"\*"), " ")
        if re.search(r"\d", text.text):
            self._warnings.append(
                f"numbers in lang '{language}' reach the model as typed; write them as words"
            )
        return text
