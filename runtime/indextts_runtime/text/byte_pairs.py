"""IndexTTS-2.5's tokens. `split` makes the segments as the official code does without its normaliser.

The one difference is that typed text never becomes a control token. While the text is rewritten, the
control tokens that we put in are lone surrogates, which no UTF-8 input can contain.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import tiktoken

from ..errors import InvalidInput
from .japanese import divide_words
from .languages import ROW_CODES, TOKEN_CODES
from .punctuation import fold_punctuation, fold_string
from .readings import PHONEMES, PINYIN, READING, mark_reading
from .tokenizer import TokenSpan
from .traced import TracedText

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Control tokens follow the ranks: 2 marks, the languages, 21 events and tasks, then the numbered ones.
CONTROL_TOKENS = 1673
FIRST_LANGUAGE = 2
FIRST_NUMBERED = FIRST_LANGUAGE + len(TOKEN_CODES) + 21
MOST_UNMERGED = 16  # Tokens that text may gain, besides one for each new byte, when more is put after it.

TRAINED = ("zh", "en", "ja", "es", "ar", "zhen")
CASES = {"zh": str.lower, "en": str.lower, "ja": str.lower, "zhen": str.lower, "es": str.upper}

LANGUAGE = "\ud802"
CONTROL = re.compile(f"([{PHONEMES}{PINYIN}{LANGUAGE}])")
# It also matches what is no annotation after all, so that no `<` inside that is tried again.
ANNOTATION = re.compile(r"<([^|>\n]+)(?:\|([^>\n]*)(>)?)?")
TYPED_TAG = re.compile(r"<\|[^|]+\|>")
AFTER_PAUSE = re.compile(r"(?<=[,.!?])")


class BytePairs:
    language_rows = len(ROW_CODES)
    marks_readings = True

    def __init__(self, path: Path) -> None:
        rows = (line.split() for line in path.read_bytes().splitlines() if line.strip())
        ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
        if any(bytes([byte]) not in ranks for byte in range(256)):
            raise ValueError(f"{path} cannot spell every byte")
        self._encoding = tiktoken.Encoding(
            path.name, pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={}
        )
        self._first_control = len(ranks)
        self.size = len(ranks) + CONTROL_TOKENS
        # The talker drops id 0, which is a bare `!`. The mark has another token after a space.
        self._exclamation = "！" if 0 in self._encoding.encode_ordinary(" !") else " !"

    def choose_language(self, requested: str, guess: str, warnings: list[str]) -> tuple[str, int]:
        language = guess if requested == "auto" else requested
        if language not in (*TRAINED, *ROW_CODES):
            raise InvalidInput(f"lang must be auto, {', '.join(TRAINED)} or another of the tokenizer's codes")
        if language not in TRAINED:
            warnings.append(f"the model was not trained on lang '{language}'")
        return language, ROW_CODES.index(language if language in ROW_CODES else "common")

    def encode(self, text: str, language: str) -> list[int]:
        parts = READING.split(fold_string(text).strip())
        recase = CASES.get(language, str)
        parts[::2] = [recase(part).replace(" !", "!").replace("!", self._exclamation) for part in parts[::2]]
        return self._encode(_tag(language) + "".join(parts), language)

    def lacking(self, text: str) -> str:
        return ""  # Any character can be spelt in bytes.

    def split(self, text: TracedText, language: str, limit: int, warnings: list[str]) -> list[TokenSpan]:
        text = fold_punctuation(text).recase(CASES.get(language, str))
        text = text.replace(ANNOTATION, _reading)
        if language == "ja":
            text = divide_words(text, warnings)
        text = text.replace(TYPED_TAG, lambda match: match[0].upper())

        tag = _tag(language)
        budget = max(1, limit - len(self._encode(tag, language)))
        fits_whole = self._fits(text.text, budget)
        pieces, start = [], 0
        for segment in [text.text] if fits_whole else self._pack(self._chunks(text.text, budget), budget):
            spoken = CONTROL.sub("", segment).strip()
            pieces.append(TokenSpan(self._encode(tag + segment, language), spoken, text.origins[start]))
            start += len(segment)
        return pieces

    def _encode(self, text: str, language: str = "en") -> list[int]:
        ids: list[int] = []
        for part in CONTROL.split(text):
            if part == LANGUAGE:
                ids.append(self._first_control + FIRST_LANGUAGE + TOKEN_CODES.index(language))
            elif part in (PHONEMES, PINYIN):
                ids.append(self._first_control + FIRST_NUMBERED + (part == PINYIN))
            else:
                ids += self._encoding.encode_ordinary(part)
        return ids

    def _fits(self, text: str, budget: int) -> bool:
        return len(self._encode(text)) <= budget

    def _chunks(self, text: str, budget: int) -> Iterator[str]:
        """Whole readings, and phrases. A phrase that is too long is cut between any two characters."""
        for index, part in enumerate(READING.split(text)):
            if index % 2:
                yield part
                continue
            for phrase in filter(None, AFTER_PAUSE.split(part)):
                yield from [phrase] if self._fits(phrase, budget) else self._pack(phrase, budget)

    def _pack(self, chunks: Iterable[str], budget: int) -> list[str]:
        """Counting after every chunk would be quadratic in a segment, so it waits until the end is near."""
        packed: list[str] = []
        room = 0  # Bytes that surely fit.
        for chunk in chunks:
            room -= len(chunk.encode(errors="surrogatepass"))
            if packed and room < 0:
                spare = budget - len(self._encode(packed[-1] + chunk))
                room = spare - MOST_UNMERGED
                if spare < 0:
                    packed.append("")
            packed[-1:] = ["".join(packed[-1:]) + chunk]
        return packed


def _tag(language: str) -> str:
    return f"{LANGUAGE} " if language in TOKEN_CODES else f"<|{language}|> "


def _reading(attempt: re.Match[str]) -> str:
    word, reading, closed = attempt.groups()
    return mark_reading(word, reading) if reading and closed else attempt[0]
