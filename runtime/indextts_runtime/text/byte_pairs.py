"""IndexTTS-2.5's tokens and segments, as the official code makes them without its normaliser.

The one difference is that typed text never becomes a control token. While the text is rewritten, the
control tokens that we put in are lone surrogates, which no UTF-8 input can contain.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import tiktoken

from ..errors import InvalidInput
from .languages import HAN, ROW_CODES, TOKEN_CODES, guess_language
from .punctuation import fold_punctuation
from .tokenizer import Piece, Tokenized
from .traced import TracedText

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Control tokens follow the ranks: 2 marks, the languages, 21 events and tasks, then the numbered ones.
CONTROL_TOKENS = 1673
FIRST_LANGUAGE = 2
FIRST_NUMBERED = FIRST_LANGUAGE + len(TOKEN_CODES) + 21

TRAINED = ("zh", "en", "ja", "es", "ar", "zhen")
CASES = {"zh": str.lower, "en": str.lower, "ja": str.lower, "zhen": str.lower, "es": str.upper}

PHONEMES, PINYIN, LANGUAGE = "\ud800", "\ud801", "\ud802"
CONTROL = re.compile(f"([{PHONEMES}{PINYIN}{LANGUAGE}])")
READING = re.compile(f"([{PHONEMES}{PINYIN}].*?[{PHONEMES}{PINYIN}])")
ANNOTATION = re.compile(r"<([^|>\n]+)\|([^>\n]+)>")
KANA = re.compile("[\u3040-\u309f]+|[\u30a0-\u30ff]+")
TYPED_TAG = re.compile(r"<\|[^|]+\|>")
AFTER_PAUSE = re.compile(r"(?<=[,.!?])")


class BytePairs:
    language_rows = len(ROW_CODES)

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

    def split(self, text: TracedText, language: str, limit: int) -> Tokenized:
        if language == "auto":
            language = guess_language(text.text)
        if language not in (*TRAINED, *ROW_CODES):
            raise InvalidInput(f"lang must be auto, {', '.join(TRAINED)} or another of the tokenizer's codes")
        text = fold_punctuation(text).recase(CASES.get(language, str))
        text = text.replace(ANNOTATION, _reading).replace(TYPED_TAG, lambda match: match[0].upper())

        tag = f"{LANGUAGE} " if language in TOKEN_CODES else f"<|{language}|> "
        budget = max(1, limit - len(self._encode(tag, language)))
        fits_whole = self._fits(text.text, budget)
        pieces, start = [], 0
        for segment in [text.text] if fits_whole else self._pack(self._chunks(text.text, budget), budget):
            spoken = CONTROL.sub("", segment).strip()
            pieces.append(Piece(self._encode(tag + segment, language), spoken, text.origins[start]))
            start += len(segment)
        row = ROW_CODES.index(language if language in ROW_CODES else "common")
        return Tokenized(pieces, row, _warnings(language))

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
        packed: list[str] = []
        for chunk in chunks:
            if packed and self._fits(packed[-1] + chunk, budget):
                packed[-1] += chunk
            else:
                packed.append(chunk)
        return packed


def _reading(annotation: re.Match[str]) -> str:
    word, reading = annotation[1], annotation[2].upper()
    if KANA.fullmatch(reading):
        return f" {reading} "
    mark = PINYIN if HAN.search(word) else PHONEMES
    return mark + reading + mark


def _warnings(language: str) -> list[str]:
    if language == "ja":
        return ["Japanese is not divided into words for you; put spaces between them for the best result"]
    return [] if language in TRAINED else [f"the model was not trained on lang '{language}'"]
