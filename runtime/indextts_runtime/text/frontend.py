"""What the `text_frontend` model computes."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidInput
from ..repository import Repository
from .byte_pairs import BytePairs
from .sentence_pieces import SentencePieces
from .tokenizer import Tokenizer
from .traced import TracedText

MAX_CHARACTERS = 20_000
START_ID, STOP_ID = 0, 1
NO_BREAK = -1
TOKENIZERS: dict[str, Callable[[Path], Tokenizer]] = {"sentencepiece": SentencePieces, "tiktoken": BytePairs}


@dataclass(frozen=True)
class Segment:
    text: str  # As typed. A request's segments join up to its whole text.
    spoken: str
    ids: list[int]  # Between the start and stop ids, ready for the talker.


@dataclass(frozen=True)
class Script:
    segments: list[Segment]
    language_row: int
    warnings: list[str]
    pauses: list[int]  # Milliseconds before each segment, and after the last. NO_BREAK where none was typed.


class TextFrontend:
    def __init__(self, repository: Repository) -> None:
        facts = repository.manifest.text
        self._tokenizer = TOKENIZERS[facts.tokenizer](repository.root / facts.vocabulary)
        self._max_tokens = facts.max_tokens

    def prepare(self, text: str, language: str, limit: int, normalize: bool) -> Script:
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"text may have at most {MAX_CHARACTERS:,} characters; this has {len(text):,}")
        if not any(character.isalnum() for character in text):
            raise InvalidInput("text has nothing to speak; it must hold a letter or a digit")
        # One token is kept spare: a tokenizer may pass the limit by a closing quote.
        tokenized = self._tokenizer.split(
            TracedText.typed(text), language.lower(), min(limit, self._max_tokens - 1)
        )

        starts = [0, *(piece.origin for piece in tokenized.pieces[1:]), len(text)]
        segments = []
        for piece, start, end in zip(tokenized.pieces, starts, starts[1:], strict=False):
            # The official talker drops the two marks from the text, where in 2.5 they are `!` and `"`.
            ids = [id_ for id_ in piece.ids if id_ not in (START_ID, STOP_ID)]
            if len(ids) > self._max_tokens:
                raise InvalidInput(f"text has a <word|reading> of more than {self._max_tokens} tokens")
            segments.append(Segment(text[start:end], piece.spoken, [START_ID, *ids, STOP_ID]))

        warnings = list(tokenized.warnings)
        if normalize and any(unicodedata.category(character) in ("Nd", "Sc") for character in text):
            warnings.append("numbers and symbols reach the model as typed; write them out as words")
        return Script(segments, tokenized.language_row, warnings, [NO_BREAK] * (len(segments) + 1))
