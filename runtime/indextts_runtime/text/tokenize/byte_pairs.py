"""Tokenises text for IndexTTS-2.5. `split` makes the segments of the official code without its normaliser.

The one difference is that typed text never becomes a control token. While the text is rewritten, the
control tokens that we put in are lone surrogates, which no UTF-8 input can contain.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import tiktoken

from ...errors import InvalidInput
from ...manifest.fine_tune import TRADITIONAL_CHINESE
from ..japanese import divide_words
from ..languages import EMBEDDED_LANGUAGES, TOKEN_LANGUAGES, Languages
from ..readings import PHONEMES, PINYIN, READING, mark_reading
from ..traced import TracedText
from ..writing import recase
from .punctuation import fold_punctuation, fold_string
from .tokenizer import TokenSpan, language_codes, warn_if_untrained

# This is GPT-2's published pattern for splitting text into words, which tiktoken compiles itself.
GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Control tokens follow the ranks: 2 marks, the languages, 21 events and tasks, then the numbered ones.
CONTROL_TOKENS = 1673
FIRST_LANGUAGE = 2
FIRST_NUMBERED = FIRST_LANGUAGE + len(TOKEN_LANGUAGES) + 21
# Appending to a text can undo merges at its end. That adds at most this many tokens, besides one
# for each new byte.
MAX_UNMERGED = 16

TRAINED_LANGUAGES = ("zh", "en", "ja", "es", "ar", "zhen")
CASES = {"zh": "lower", "en": "lower", "ja": "lower", "zhen": "lower", "es": "upper"}

LANGUAGE_MARK = "\ud802"  # It stands for the control token of the text's language.
CONTROL = re.compile(f"([{PHONEMES}{PINYIN}{LANGUAGE_MARK}])")
# This matches `<word|reading>`, and also an unfinished one, so that no `<` inside that is tried again.
OFFICIAL_ANNOTATION = re.compile(r"<([^|>\n]+)(?:\|([^>\n]*)(>)?)?")
TYPED_TAG = re.compile(r"<\|[^|]+\|>")
AFTER_PAUSE = re.compile(r"(?<=[,.!?])")


class BytePairs:
    """Implements `Tokenizer` for IndexTTS-2.5, with byte pairs and control tokens."""

    language_rows = len(EMBEDDED_LANGUAGES)
    marks_readings = True

    def __init__(self, path: Path, declared: Sequence[str] = (), letter_case: str = "") -> None:
        entries = (line.split() for line in path.read_bytes().splitlines() if line.strip())
        ranks = {base64.b64decode(token): int(rank) for token, rank in entries}
        if any(bytes([byte]) not in ranks for byte in range(256)):
            raise ValueError(f"{path} cannot spell every byte")
        self._encoding = tiktoken.Encoding(
            path.name, pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={}
        )
        self._first_control = len(ranks)
        self.size = len(ranks) + CONTROL_TOKENS
        # The talker drops id 0, which is a bare `!`. The mark has another token after a space.
        self._exclamation = "！" if 0 in self._encoding.encode_ordinary(" !") else " !"
        self.languages = Languages(
            language_codes(declared), keeps_traditional=TRADITIONAL_CHINESE in declared
        )
        own = self.languages.declared
        self._trained = tuple(dict.fromkeys([*own, *TRAINED_LANGUAGES]))
        if letter_case:
            self._cases = CASES | dict.fromkeys(own or EMBEDDED_LANGUAGES, letter_case)
        else:
            self._cases = dict.fromkeys(own, _only_case(ranks) if own else "") | CASES

    def choose_language(self, requested: str, guess: str, warnings: list[str]) -> tuple[str, int]:
        language = guess if requested == "auto" else requested
        if language not in (*self._trained, *EMBEDDED_LANGUAGES):
            trained = ", ".join(self._trained)
            raise InvalidInput("lang", f"must be auto, {trained} or another of the tokenizer's codes")
        warn_if_untrained(language, self._trained, warnings)
        return language, EMBEDDED_LANGUAGES.index(language if language in EMBEDDED_LANGUAGES else "common")

    def encode(self, text: str, language: str) -> list[int]:
        case = self._cases.get(language, "")
        parts = [_tag(language)]
        for part, is_reading in _split_at_readings(fold_string(text).strip()):
            if not is_reading:
                part = recase(part, case, language).replace(" !", "!").replace("!", self._exclamation)
            parts.append(part)
        return self._encode("".join(parts), language)

    def unknown_characters(self, text: str, language: str) -> str:
        return ""  # Any character can be spelt in bytes.

    def split(self, text: TracedText, language: str, limit: int, warnings: list[str]) -> list[TokenSpan]:
        text = fold_punctuation(text).recase(
            partial(recase, case=self._cases.get(language, ""), language=language)
        )
        text = text.replace(OFFICIAL_ANNOTATION, _reading)
        if language == "ja":
            text = divide_words(text, warnings)
        text = text.replace(TYPED_TAG, lambda match: match[0].upper())

        tag = _tag(language)
        budget = max(1, limit - len(self._encode(tag, language)))
        if self._fits(text.text, budget):
            segments = [text.text]
        else:
            segments = self._pack(self._phrases(text.text, budget), budget)
        spans = []
        start = 0
        for segment in segments:
            spoken = CONTROL.sub("", segment).strip()
            spans.append(TokenSpan(self._encode(tag + segment, language), spoken, text.origins[start]))
            start += len(segment)
        return spans

    def _encode(self, text: str, language: str = "en") -> list[int]:
        ids: list[int] = []
        for part in CONTROL.split(text):
            if part == LANGUAGE_MARK:
                ids.append(self._first_control + FIRST_LANGUAGE + TOKEN_LANGUAGES.index(language))
            elif part == PHONEMES:
                ids.append(self._first_control + FIRST_NUMBERED)
            elif part == PINYIN:
                ids.append(self._first_control + FIRST_NUMBERED + 1)
            else:
                ids += self._encoding.encode_ordinary(part)
        return ids

    def _fits(self, text: str, budget: int) -> bool:
        return len(self._encode(text)) <= budget

    def _phrases(self, text: str, budget: int) -> Iterator[str]:
        """Yields whole readings, and phrases. A phrase that is too long is cut between any two characters."""
        for part, is_reading in _split_at_readings(text):
            if is_reading:
                yield part
                continue
            for phrase in filter(None, AFTER_PAUSE.split(part)):
                if self._fits(phrase, budget):
                    yield phrase
                else:
                    yield from self._pack(list(phrase), budget)

    def _pack(self, parts: Iterable[str], budget: int) -> list[str]:
        """Joins consecutive parts for as long as the result has at most `budget` tokens.

        Counting tokens after every part would take quadratic time, so it counts only when the budget is near.
        """
        packed: list[str] = []
        safe_bytes = 0  # This many more bytes surely fit.
        for part in parts:
            safe_bytes -= len(part.encode(errors="surrogatepass"))
            if not packed:
                packed.append("")
            elif safe_bytes < 0:
                spare_tokens = budget - len(self._encode(packed[-1] + part))
                safe_bytes = spare_tokens - MAX_UNMERGED
                if spare_tokens < 0:
                    packed.append("")
            packed[-1] += part
        return packed


def _only_case(tokens: Iterable[bytes]) -> str:
    """Returns the case that a vocabulary was trained in, if it has words in only one."""
    words = "".join(token.decode(errors="ignore") for token in tokens if len(token) > 1)
    return "lower" if words.islower() else "upper" if words.isupper() else ""


def _split_at_readings(text: str) -> Iterator[tuple[str, bool]]:
    """Yields the marked readings and the text around them, each with whether it is a reading."""
    for index, part in enumerate(READING.split(text)):
        yield part, index % 2 == 1


def _tag(language: str) -> str:
    """Returns what starts each segment. A language without a control token has its tag spelt out as text."""
    return f"{LANGUAGE_MARK} " if language in TOKEN_LANGUAGES else f"<|{language}|> "


def _reading(attempt: re.Match[str]) -> str:
    word, reading, closed = attempt.groups()
    return mark_reading(word, reading) if reading and closed else attempt[0]
