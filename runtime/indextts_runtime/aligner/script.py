"""Turns words into the two token sequences that are forced on Whisper.

It judges best with the tokens that it would write itself, and it times best with one token for each letter.
"""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import opencc
import tiktoken

from ..errors import InvalidInput
from ..text.languages import UNSPACED
from ..text.segment.words import SpokenWord
from ..text.tokenize.byte_pairs import GPT2_WORDS
from .layout import MAX_TOKENS, PROMPT_TOKENS, SPELLINGS

ROOM = MAX_TOKENS - PROMPT_TOKENS
MAX_WORD_CHARACTERS = 48  # No more of a word is listened for, so that any word fits a window.
PUNCTUATION = {"，": ",", "。": ".", "！": "!", "？": "?", "،": ",", "؟": "?"} | {
    mark: mark for mark in ",.!?"
}
# IndexTTS has one code that Whisper lacks, for Chinese with English in it.
LANGUAGE_ALIASES = {"zhen": "zh"}


@dataclass(frozen=True)
class Spelling:
    """Holds one word's tokens. Both lists start with any space before it, and `marks` follow `tokens`."""

    tokens: list[int]
    marks: list[int]
    letters: list[int]
    accepted: list[list[int]]  # Each token has those that count as it, such as its other cases.


@dataclass(frozen=True)
class Script:
    """Holds the graph's inputs for some words, and the rows of its outputs that belong to each word."""

    tokens: np.ndarray
    accepted: np.ndarray
    letters: np.ndarray
    token_rows: list[slice]
    letter_rows: np.ndarray  # It is [words, 2], and counts from the prompt's last token.


class Vocabulary:
    """Spells words with a Whisper checkpoint's byte pairs."""

    def __init__(self, path: Path) -> None:
        stored = json.loads(path.read_bytes())
        ranks = {base64.b64decode(token): rank for rank, token in enumerate(stored["tokens"])}
        self._encoding = tiktoken.Encoding(
            path.name, pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={}
        )
        self._prompts: dict[str, list[int]] = stored["prompts"]
        self._end: int = stored["end"]
        self._to_traditional = opencc.OpenCC("s2t")

    def prompt(self, language: str) -> list[int]:
        prompt = self._prompts.get(LANGUAGE_ALIASES.get(language, language))
        if prompt is None:
            raise InvalidInput(
                "lang", f"must be one that the aligner knows, such as en or zh, not {language!r}"
            )
        return prompt

    def spell(self, word: SpokenWord, whole_text: str) -> Spelling:
        encode = self._encoding.encode_ordinary
        text = ("" if UNSPACED.match(word.text) else " ") + word.text[:MAX_WORD_CHARACTERS].replace("’", "'")
        tokens = encode(text)
        pieces = self._encoding.decode_tokens_bytes(tokens)
        accepted = [self._alike(token, b"".join(pieces[place:])) for place, token in enumerate(tokens)]
        if UNSPACED.match(word.text):
            ahead = whole_text[word.start : word.start + 3].replace(" ", "")
            accepted[0] = self._alike_unspaced(tokens[0], ahead)
        marks = next((encode(PUNCTUATION[mark]) for mark in word.gap if mark in PUNCTUATION), [])
        return Spelling(tokens, marks, [id_ for letter in text.lower() for id_ in encode(letter)], accepted)

    def script(self, prompt: list[int], words: list[Spelling]) -> Script:
        """Makes Whisper's script of the words, which must fit, as `count_fitting` tells."""
        tokens, letters = list(prompt), list(prompt)
        accepted = [[self._end] * SPELLINGS] * (PROMPT_TOKENS - 1)
        token_rows, letter_rows = [], []
        for word in words:
            # A row of the outputs is about the token after its own.
            token_rows.append(slice(len(accepted), len(accepted) + len(word.tokens)))
            letter_rows.append([len(letters), len(letters) + len(word.letters)])
            tokens += word.tokens + word.marks
            letters += word.letters
            accepted += word.accepted + [[self._end] * SPELLINGS] * len(word.marks)
        accepted.append([self._end] * SPELLINGS)
        return Script(
            tokens=np.array(tokens, np.int32),
            accepted=np.array(accepted, np.int32),
            letters=np.array(letters, np.int32),
            token_rows=token_rows,
            letter_rows=np.array(letter_rows) - PROMPT_TOKENS,
        )

    def _alike(self, token: int, rest: bytes) -> list[int]:
        """Returns the token, and the first token of the rest of its word in each other case or spacing."""
        bare = rest.decode(errors="ignore").strip()
        spaces = [" ", ""] if rest.startswith(b" ") else ["", " "]
        forms = [space + case(bare) for space in spaces for case in (str.lower, str.capitalize, str.upper)]
        return self._first_tokens(token, forms if bare else [])

    def _alike_unspaced(self, token: int, ahead: str) -> list[int]:
        """Lists the tokens that may stand for a character: with the next ones, or in the other script."""
        traditional = self._to_traditional.convert(ahead)
        forms = [form[:length] for form in (ahead, traditional) for length in (1, 2, 3)]
        return self._first_tokens(token, forms)

    def _first_tokens(self, token: int, forms: list[str]) -> list[int]:
        others = [self._encoding.encode_ordinary(form)[0] for form in forms]
        return [*dict.fromkeys([token, *others]), *[token] * SPELLINGS][:SPELLINGS]


def count_fitting(words: list[Spelling], room: float = ROOM) -> int:
    """Says how many of the first words fit in so many tokens. The first one always does."""
    sizes = np.cumsum([max(len(word.letters), len(word.tokens + word.marks)) for word in words[:ROOM]])
    return max(1, int(np.searchsorted(sizes, min(room, ROOM), side="right")))
