"""What the two versions' tokenizers have in common."""

from dataclasses import dataclass, field
from typing import Protocol

from .traced import TracedText


@dataclass(frozen=True)
class Piece:
    """The tokens of one segment."""

    ids: list[int]
    spoken: str
    origin: int  # Where it starts in the typed text.


@dataclass(frozen=True)
class Tokenized:
    pieces: list[Piece]
    language_row: int = 0
    warnings: list[str] = field(default_factory=list)


class Tokenizer(Protocol):
    size: int
    language_rows: int

    def split(self, text: TracedText, language: str, limit: int) -> Tokenized:
        """Divides the text into segments of about `limit` tokens at most. `language` may be `auto`."""
