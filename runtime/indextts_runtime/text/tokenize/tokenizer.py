"""Defines the interface that the tokenizers of IndexTTS-2 and IndexTTS-2.5 share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ...manifest.fine_tune import TRADITIONAL_CHINESE
from ..languages import Languages
from ..traced import TracedText


@dataclass(frozen=True)
class TokenSpan:
    """Holds the token ids of one segment, and the words that they spell."""

    ids: list[int]
    spoken: str
    origin: int  # The segment starts at this position in the typed text.
    normalized: TracedText | None = None  # This is what was encoded, unless the text is taken as typed.


class Tokenizer(Protocol):
    """Turns text into the talker's token ids, as one version of the model expects them."""

    size: int  # The vocabulary has this many ids.
    language_rows: int  # The table of language embeddings must have this many rows.
    marks_readings: bool  # This is true if it has control tokens to put around a reading.
    languages: Languages

    def choose_language(self, requested: str, guess: str, warnings: list[str]) -> tuple[str, int]:
        """Returns the language and its row of the language embeddings. `auto` takes the `guess`."""

    def split(self, text: TracedText, language: str, limit: int, warnings: list[str]) -> list[TokenSpan]:
        """Cuts text that is not normalised into the official segments, of about `limit` tokens at most."""

    def encode(self, text: str, language: str) -> list[int]:
        """Returns the ids of one segment of normalised text."""

    def unknown_characters(self, text: str, language: str) -> str:
        """Returns the characters of normalised text that have no token."""


def language_codes(declared: Sequence[str]) -> tuple[str, ...]:
    return tuple("zh" if tag == TRADITIONAL_CHINESE else tag for tag in declared)


def warn_if_untrained(language: str, trained: Sequence[str], warnings: list[str]) -> None:
    if language not in trained:
        warnings.append(f"the model was not trained on lang '{language}'")


def warn_of_unknown(characters: str, warnings: list[str]) -> None:
    if characters:
        warnings.append(f"the vocabulary lacks: {' '.join(dict.fromkeys(characters))}")
