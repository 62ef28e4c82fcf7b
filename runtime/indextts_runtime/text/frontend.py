"""What the `text_frontend` model computes."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidInput
from ..repository.parts import Repository
from .breaks import NO_BREAK, split_at_breaks
from .byte_pairs import BytePairs
from .characters import clean_characters
from .glossary import EXPORTED_GLOSSARY, Glossary, merge_glossaries, read_glossary
from .languages import guess_language
from .normalizer import Normalizer
from .punctuation import fold_string
from .readings import without_marks
from .segments import SOUND, cut
from .sentence_pieces import SentencePieces
from .tokenizer import Tokenizer, TokenSpan, report_lacking
from .traced import TracedText

MAX_CHARACTERS = 20_000
START_ID, STOP_ID = 0, 1
TOKENIZERS: dict[str, Callable[[Path], Tokenizer]] = {"sentencepiece": SentencePieces, "tiktoken": BytePairs}

SURROGATE = re.compile("[\ud800-\udfff]")
# Markup that opens a line or a word, which belongs to the segment that follows it.
OPENING_MARKUP = re.compile(r"(?:(?<=\n)[-+>#| ]*|(?<=\s))[*_`\[]*\Z")
NOTHING_TO_SPEAK = "text has nothing to speak; it must hold a letter or a digit"


@dataclass(frozen=True)
class TextSegment:
    text: str  # As typed. A request's segments join up to its whole text.
    spoken: str
    ids: list[int]  # Between the start and stop ids, ready for the talker.


@dataclass(frozen=True)
class PreparedText:
    segments: list[TextSegment]
    language_row: int
    warnings: list[str]
    pauses: list[int]  # Milliseconds before each segment, and after the last. NO_BREAK where none was typed.


class TextPreparer:
    def __init__(self, tokenizer: Tokenizer, max_tokens: int, glossary: Glossary) -> None:
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        self._normalizer = Normalizer(glossary, tokenizer.marks_readings)

    def prepare(self, text: str, language: str, limit: int, normalize: bool) -> PreparedText:
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"text may have at most {MAX_CHARACTERS:,} characters; this has {len(text):,}")
        if SURROGATE.search(text):
            raise InvalidInput("text must be UTF-8")
        if not any(character.isalnum() for character in text):
            raise InvalidInput(NOTHING_TO_SPEAK)

        typed = TracedText.typed(text)
        passages = list(split_at_breaks(typed)) if normalize else [(typed, NO_BREAK)]
        guess = guess_language(" ".join(clean_characters(passage).text for passage, _ in passages))
        warnings: list[str] = []
        language, row = self._tokenizer.choose_language(language.lower(), guess, warnings)
        # One token is kept spare: the official segments may pass the limit by a closing quote.
        limit = min(limit, self._max_tokens - 1)
        if normalize:
            pieces, pauses = self._normalized(passages, language, limit, warnings)
        else:
            pieces = self._tokenizer.split(typed, language, limit, warnings)
            pauses = [NO_BREAK] * (len(pieces) + 1)
        if not pieces:
            raise InvalidInput(NOTHING_TO_SPEAK)

        starts = [0]
        for piece in pieces[1:]:
            markup = OPENING_MARKUP.search(text, max(starts[-1] + 1, piece.origin - 12), piece.origin)
            starts.append(markup.start() if markup and normalize else piece.origin)
        spans = zip(starts, [*starts[1:], len(text)], strict=True)
        segments = [
            self._segment(piece, text[slice(*span)]) for piece, span in zip(pieces, spans, strict=True)
        ]
        return PreparedText(segments, row, list(dict.fromkeys(warnings)), pauses)

    def _normalized(
        self, passages: list[tuple[TracedText, int]], language: str, limit: int, warnings: list[str]
    ) -> tuple[list[TokenSpan], list[int]]:
        texts = self._normalizer.normalize([passage for passage, _ in passages], language, warnings)
        pieces: list[TokenSpan] = []
        pauses = [NO_BREAK]
        for text, (typed, pause) in zip(texts, passages, strict=True):
            if any(character.isalnum() for character in text.text):
                added = self._pieces(text, typed, language, limit)
                pieces += added
                pauses += [NO_BREAK] * len(added)
            if pause != NO_BREAK:  # Breaks with nothing to speak between them add up.
                pauses[-1] = max(pauses[-1], 0) + pause
        report_lacking("".join(self._tokenizer.lacking(text.text) for text in texts), warnings)
        return pieces, pauses

    def _pieces(self, text: TracedText, typed: TracedText, language: str, limit: int) -> list[TokenSpan]:
        tag = len(self._tokenizer.encode("", language))

        def count(part: str) -> int:
            return len(self._tokenizer.encode(part, language)) - tag

        pieces = []
        origin = typed.origins[0]
        for start, end in cut(text, count, max(1, limit - tag)):
            part = text.text[start:end]
            pieces.append(
                TokenSpan(self._tokenizer.encode(part, language), without_marks(fold_string(part)), origin)
            )
            # An expression that had to be cut is typed text of the segment in which it starts.
            last_sound = next(at for at in reversed(range(start, end)) if SOUND.match(text.text, at))
            following = bisect_right(text.origins, text.origins[last_sound], end)
            origin = text.origins[following] if following < len(text.origins) else typed.origins[-1] + 1
        return pieces

    def _segment(self, piece: TokenSpan, typed: str) -> TextSegment:
        # The official talker drops the two marks from the text, where in 2.5 they are `!` and `"`.
        ids = [id_ for id_ in piece.ids if id_ not in (START_ID, STOP_ID)]
        if len(ids) > self._max_tokens:
            raise InvalidInput(f"text has a <word|reading> of more than {self._max_tokens} tokens")
        return TextSegment(typed, piece.spoken, [START_ID, *ids, STOP_ID])


class TextFrontend(TextPreparer):
    """With an exported repository's vocabulary and glossaries."""

    def __init__(self, repository: Repository) -> None:
        spec = repository.manifest.text
        exported, setting = repository.root / EXPORTED_GLOSSARY, repository.settings.glossary
        glossary = merge_glossaries(
            read_glossary(exported) if exported.exists() else {},
            read_glossary(Path(setting)) if setting else {},
        )
        tokenizer = TOKENIZERS[spec.tokenizer](repository.root / spec.vocabulary)
        super().__init__(tokenizer, spec.max_tokens, glossary)
