"""What the two versions' tokenizers have in common."""

from dataclasses import dataclass
from typing import Protocol

from .traced import TracedText


@dataclass(frozen=True)
class TokenSpan:
    """The tokens of one segment."""

    ids: list[int]
    spoken: str
    origin: int  # Where it starts in the typed text.


class Tokenizer(Protocol):
    size: int
    language_rows: int
    marks_readings: bool  # Whether it has control tokens to put around a reading.

    def choose_language(self, requested: str, guess: str, warnings: list[str]) -> tuple[str, int]:
        """The language's code, and its row of the language embedding. `requested` may be `auto`."""

    def split(self, text: TracedText, language: str, limit: int, warnings: list[str]) -> list[TokenSpan]:
        """The official segments of text that is not normalised, of about `limit` tokens at most."""

    def encode(self, text: str, language: str) -> list[int]:
        """One segment of normalised text."""

    def lacking(self, text: str) -> str:
        """The characters of normalised text that have no token."""


def report_lacking(characters: str, warnings: list[str]) -> None:
    if characters:
        warnings.append(f"the vocabulary lacks: {' '.join(dict.fromkeys(characters))}")
