"""Prepares a request's text for the talker, which is the work of the `text_frontend` model."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path

from indextts_protocol.errors import Reason
from indextts_protocol.speech import Transcript
from indextts_protocol.table import TABLE
from indextts_protocol.text.markup import ANNOTATION, has_words
from indextts_protocol.text.silent import before_open_element

from ..errors import InvalidInput
from ..manifest.specs import TextSpec
from ..repository.parts import Repository
from .characters import clean_characters
from .languages import EMBEDDED_LANGUAGES, Languages
from .lexicon import LANGUAGES
from .markup.breaks import NO_BREAK
from .markup.document import parse_document
from .markup.shown import without_readings
from .nemo import LANGUAGES as NEMO_LANGUAGES
from .nemo import NemoGrammars
from .normalize.glossary import EXPORTED_GLOSSARY, Glossary, merge_glossaries, parse_glossary, read_glossary
from .normalize.sections import Neighbours, Reading, Section
from .normalize.terms import Terms
from .readings import without_marks
from .segment.duration import MAX_SEGMENT_SECONDS, expected_seconds
from .segment.pieces import piece_starts, standing_alone
from .segment.segments import SOUND, cut_segments
from .segment.sentences import UNITS, Spoken, find_ends, looks_finished
from .segment.words import transcribe
from .tokenize.byte_pairs import BytePairs
from .tokenize.punctuation import fold_string
from .tokenize.sentence_pieces import SentencePieces
from .tokenize.tokenizer import Tokenizer, TokenSpan, warn_of_unknown
from .traced import TracedText

MAX_CHARACTERS = int(TABLE["text"].high)
START_ID, STOP_ID = 0, 1
DEFAULT_LIMIT: int = TABLE["max_text_tokens_per_segment"].default
LEAST_LOWERED_LIMIT = 16  # One very long reading must not cut the rest of its text to pieces.
TOKENIZERS: dict[str, Callable[[Path, Sequence[str], str], Tokenizer]] = {
    "sentencepiece": SentencePieces,
    "tiktoken": BytePairs,
}

SURROGATE = re.compile("[\ud800-\udfff]")
# So many requests' glossaries are kept ready, since a book sends the same one each time.
KEPT_GLOSSARIES = 8
UNFINISHED_TAG = re.compile(r"<break[^<>]*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class TextSegment:
    """Holds a part of the text that the talker speaks as one sequence."""

    text: str  # This is as it was typed. A request's segments join up to its whole text.
    spoken: str  # This is what the model is given to say.
    shown: TracedText  # This is its visible prose, in the typed spelling.
    ids: list[int]  # They include the start and stop ids, ready for the talker.
    normalized: TracedText | None  # This is None if the text is taken as typed.


@dataclass(frozen=True)
class PreparedText:
    """Holds a request's text as segments, with its language and the pauses that were typed."""

    segments: list[TextSegment]
    language_row: int  # This is the language's row in the table of language embeddings.
    warnings: list[str]
    # These are the milliseconds before each segment and after the last, or `NO_BREAK` where none was typed.
    pauses: list[int]
    language: str

    def transcripts(self) -> list[Transcript]:
        """Returns each segment's words, for the aligner."""
        typed = "".join(segment.text for segment in self.segments)
        edges = accumulate((len(segment.text) for segment in self.segments), initial=0)
        transcripts = []
        for segment, start in zip(self.segments, edges, strict=False):
            as_typed = TracedText.typed(segment.text).moved(start)
            spoken = segment.normalized or as_typed.replace(ANNOTATION, r"\1")
            transcripts.append(transcribe(spoken, segment.shown, typed, start))
        return transcripts


@dataclass(frozen=True)
class SentenceEnds:
    """Holds places in the typed text. `is_finished` says that what follows the last looks whole too."""

    ends: list[int]
    shown: list[str]  # This is the visible prose before each end, and after the last.
    is_finished: bool


class TextPreparer:
    """Normalises a text, cuts it into segments and tokenises them."""

    def __init__(self, tokenizer: Tokenizer, max_tokens: int, glossary: Glossary) -> None:
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        self._nemo = NemoGrammars()
        self._terms = lru_cache(KEPT_GLOSSARIES)(
            lambda own: Terms(merge_glossaries(glossary, parse_glossary(own)))
        )

    def prepare(
        self,
        text: str,
        language: str,
        limit: int | None,
        normalize: bool,
        glossary: str = "",
        before: str = "",
        after: str = "",
    ) -> PreparedText:
        """Makes segments of about `limit` tokens at most. Without `normalize`, they are the official ones.

        With no `limit`, a segment has the default number of tokens at most, and is also short enough to say.
        `glossary` is the YAML of the request's own terms. The text is read as it is between `before` and
        `after`, which are not spoken.
        """
        _check_text(text)
        warnings: list[str] = []
        seconds = MAX_SEGMENT_SECONDS if limit is None else math.inf
        # One token is kept spare: the official segments may pass the limit by a closing quote.
        limit = min(DEFAULT_LIMIT if limit is None else limit, self._max_tokens - 1)
        reading = self._reading(text, Neighbours(before, after), glossary, warnings) if normalize else None
        if glossary and not normalize:
            warnings.append("glossary is not used when text_normalization is false")
        whole = TracedText.typed(before + text + after)
        guess = reading.guess if reading else self._tokenizer.languages.guess(clean_characters(whole).text)
        is_guessed = language.lower() == "auto"
        language, language_row = self._tokenizer.choose_language(language.lower(), guess, warnings)
        if reading:
            sections = reading.sections(language, is_guessed)
            spans, pauses = self._cut(sections, language, limit, seconds, warnings)
            starts = piece_starts(text, [span.origin for span in spans[1:]])
            shown = reading.document.shown.trimmed()
        else:
            spans = self._split_as_typed(text, language, limit, seconds, warnings)
            pauses = [NO_BREAK] * (len(spans) + 1)
            starts = [0, *(span.origin for span in spans[1:])]
            shown = without_readings(TracedText.typed(text))
        if not spans:
            raise _nothing_to_speak()

        segments = [
            self._segment(span, text[start:end], shown.between(start, end))
            for span, (start, end) in zip(spans, pairwise([*starts, len(text)]), strict=True)
        ]
        return PreparedText(segments, language_row, list(dict.fromkeys(warnings)), pauses, language)

    def sentence_ends(
        self, text: str, language: str, glossary: str, before: str, unit: str, is_whole: bool
    ) -> SentenceEnds:
        """Says where `text`, which follows `before`, can be divided into sentences or clauses, or `none`."""
        if unit not in (*UNITS, "none"):
            raise InvalidInput("split", f"must be {', '.join(UNITS)} or none")
        if not is_whole:  # A tag that is only begun is no mistake yet, and an open element may prove silent.
            text = UNFINISHED_TAG.sub("", before_open_element(text))
        is_guessed = language.lower() == "auto"

        def spoken_by(reading: Reading) -> TracedText:
            chosen, _ = self._tokenizer.choose_language(language.lower(), reading.guess, [])
            # The space keeps the words on either side of a break apart.
            return TracedText.join(
                TracedText(f"{each.spoken.text} ", [*each.spoken.origins, each.typed.stop])
                for each in reading.sections(chosen, is_guessed)
            )

        def read(typed: str) -> TracedText:
            return spoken_by(self._reading(typed, Neighbours(before), glossary, []))

        reading, starts = self._reading(text, Neighbours(before), glossary, []), [0]
        if unit in UNITS:
            whole = Spoken(reading.document, spoken_by(reading), reading.visible)
            starts = piece_starts(text, find_ends(whole, read, unit, is_whole, is_guessed))
            parse = partial(parse_document, marks_readings=self._tokenizer.marks_readings, warnings=[])
            starts = standing_alone(reading.document, starts, parse)
        shown = [reading.document.shown.between(*piece).text for piece in pairwise([*starts, len(text)])]
        shown[-1] = shown[-1].rstrip()
        return SentenceEnds(starts[1:], shown, is_whole or looks_finished(text, read))

    def warm_up(self) -> None:
        """Loads what each language needs, but compiles none of NeMo's grammars."""
        self._nemo.load_compiled()
        for language in (*LANGUAGES, *self._tokenizer.languages.declared):
            clock = " 10:30" if language not in NEMO_LANGUAGES else ""
            with suppress(InvalidInput):  # IndexTTS-2 has only two of the languages.
                self.prepare(f"# $x$ *好* 1,234 km{clock}", language, None, True, "a: b").transcripts()

    def _reading(self, typed: str, neighbours: Neighbours, glossary: str, warnings: list[str]) -> Reading:
        marks_readings, languages = self._tokenizer.marks_readings, self._tokenizer.languages
        return Reading(
            typed, neighbours, self._terms(glossary), self._nemo, marks_readings, languages, warnings
        )

    def _split_as_typed(
        self, text: str, language: str, limit: int, seconds: float, warnings: list[str]
    ) -> list[TokenSpan]:
        """Returns the official segments, at the highest limit that makes none longer than `seconds`."""
        while True:
            spans = self._tokenizer.split(TracedText.typed(text), language, limit, warnings)
            too_long = [(span, time) for span in spans if (time := expected_seconds(span.spoken)) > seconds]
            if not too_long or limit <= LEAST_LOWERED_LIMIT:
                return spans
            fitting = min(int(len(span.ids) * seconds / time) for span, time in too_long)
            limit = max(LEAST_LOWERED_LIMIT, min(fitting, limit * 9 // 10))

    def _cut(
        self, sections: list[Section], language: str, limit: int, seconds: float, warnings: list[str]
    ) -> tuple[list[TokenSpan], list[int]]:
        """Returns the segments of all the sections between breaks, and the pauses around those segments."""
        spans: list[TokenSpan] = []
        pauses = [NO_BREAK]
        for text, typed, pause in sections:
            if has_words(text.text):
                added = self._cut_section(text, typed, language, limit, seconds)
                spans += added
                pauses += [NO_BREAK] * len(added)
            if pauses[-1] == NO_BREAK:
                pauses[-1] = pause
            elif pause != NO_BREAK:  # Breaks with nothing to speak between them add up.
                pauses[-1] += pause
        unknown = (self._tokenizer.unknown_characters(section.spoken.text, language) for section in sections)
        warn_of_unknown("".join(unknown), warnings)
        return spans, pauses

    def _cut_section(
        self, text: TracedText, typed: range, language: str, limit: int, seconds: float
    ) -> list[TokenSpan]:
        """Cuts and encodes `text`, which is the normalised form of the section `typed`."""
        tag_tokens = len(self._tokenizer.encode("", language))
        budget = max(1, limit - tag_tokens)

        def count_tokens(part: str) -> int:
            """Counts a part's tokens. One that is too long to say counts as over the budget."""
            if seconds < math.inf and expected_seconds(part) > seconds:
                return budget + 1
            return len(self._tokenizer.encode(part, language)) - tag_tokens

        spans = []
        origin = typed.start
        for start, end in cut_segments(text, count_tokens, budget):
            part = text.text[start:end]
            spoken = without_marks(fold_string(part))
            spans.append(TokenSpan(self._tokenizer.encode(part, language), spoken, origin, text[start:end]))
            # If an expression had to be cut, all its typed text goes to the segment in which it starts.
            last_sound = next(at for at in reversed(range(start, end)) if SOUND.match(text.text, at))
            following = bisect_right(text.origins, text.origins[last_sound], end)
            origin = text.origins[following] if following < len(text.origins) else typed.stop
        return spans

    def _segment(self, span: TokenSpan, typed: str, shown: TracedText) -> TextSegment:
        # The official talker drops these two ids from inside the text, where in 2.5 they are `!` and `"`.
        ids = [id_ for id_ in span.ids if id_ not in (START_ID, STOP_ID)]
        if len(ids) > self._max_tokens:
            raise InvalidInput("text", f"has a <word|reading> of more than {self._max_tokens} tokens")
        return TextSegment(typed, span.spoken, shown, [START_ID, *ids, STOP_ID], span.normalized)


class TextFrontend(TextPreparer):
    """Prepares text with an exported repository's vocabulary and glossaries."""

    def __init__(self, repository: Repository) -> None:
        spec = repository.manifest.text
        exported = repository.root / EXPORTED_GLOSSARY
        setting = repository.settings.glossary
        glossary = merge_glossaries(
            read_glossary(exported) if exported.exists() else {},
            read_glossary(Path(setting)) if setting else {},
        )
        tokenizer = open_tokenizer(spec, repository.root / spec.vocabulary)
        super().__init__(tokenizer, spec.max_tokens, glossary)


def open_tokenizer(spec: TextSpec, vocabulary: Path) -> Tokenizer:
    return TOKENIZERS[spec.tokenizer](vocabulary, spec.languages, spec.letter_case)


def spoken_form(text: str, language: str, glossary: Glossary, warnings: list[str]) -> str:
    """Returns what IndexTTS-2.5 would be given to say. It needs no vocabulary, and so makes no segments."""
    _check_text(text)
    reading = Reading(text, Neighbours(), Terms(glossary), NemoGrammars(), True, Languages(), warnings)
    is_guessed = language.lower() == "auto"
    language = reading.guess if is_guessed else language.lower()
    if language not in (*EMBEDDED_LANGUAGES, "zhen"):
        raise InvalidInput("lang", f"must be auto or a language's code, such as en or zh, not {language!r}")
    parts = [section.spoken.text for section in reading.sections(language, is_guessed)]
    if not any(map(has_words, parts)):
        raise _nothing_to_speak()
    return without_marks(fold_string(" ".join(parts)))


def _check_text(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput("text", f"may have at most {MAX_CHARACTERS:,} characters; this has {len(text):,}")
    if SURROGATE.search(text):
        raise InvalidInput("text", "must be UTF-8")
    if not has_words(text):
        raise _nothing_to_speak()


def _nothing_to_speak() -> InvalidInput:
    return InvalidInput(
        "text", "has nothing to speak; it must hold a letter or a digit", Reason.NOTHING_TO_SPEAK
    )
