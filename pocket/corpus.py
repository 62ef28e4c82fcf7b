"""Makes the training sentences, as text tokens, as codes and as sound.

A code is one 40 ms piece of one word in one voice, so codes all but fix the sound. Each text token is also
announced by a silent code that gives its place in the text. That spares the talker from learning to align.
"""

from pathlib import Path

import numpy as np

WORDS = (Path(__file__).parent / "words.txt").read_text(encoding="utf-8").split()
VOICES = ["ljspeech", "john"]
CODE_SAMPLES = 881  # 3.44 mel frames.
MAX_TOKENS = 32
SERVED_TOKENS = 24  # The server splits longer text, because the talker miscounts the last places.

# Every byte and every known word is a token. Digits come without a space too, as in "twenty-one".
TOKENS = [
    *(bytes([byte]) for byte in [*range(33, 256), *range(33)]),
    b" !",
    *(f" {word}".encode() for word in WORDS),
    *(word.encode() for word in WORDS[1:10]),
]
PAUSES = [TOKENS.index(mark) for mark in (b",", b".", b"?", b" !", b";", b":")]
SPOKEN = {id_: token.decode().strip() for id_, token in enumerate(TOKENS) if id_ > TOKENS.index(b" !")}
UNKNOWN_WORD_TOKENS = [TOKENS.index(bytes([byte])) for byte in b"abcdefghijklmnopqrstuvwxyz- "]

# The server penalises code 1 from the start, so neither 0 nor 1 is used.
PAUSE_CODES = [2, 3, 4]
FIRST_PLACE = 5
FIRST_SOUND = FIRST_PLACE + MAX_TOKENS + 1


class Corpus:
    """The training speech, cut into pieces that each have a code."""

    def __init__(self, path: Path) -> None:
        self.clips = dict(np.load(path))
        self._codes: dict[tuple[str, str], range] = {}
        pieces = [np.zeros(CODE_SAMPLES, np.float32)] * FIRST_SOUND
        for voice in VOICES:
            for word in WORDS:
                added = self.clips[f"{voice} {word}"].reshape(-1, CODE_SAMPLES)
                self._codes[voice, word] = range(len(pieces), len(pieces) + len(added))
                pieces += list(added)
        self.sounds = np.stack(pieces).astype(np.float32)  # [codes, CODE_SAMPLES]
        self.start_code, self.stop_code = len(pieces), len(pieces) + 1

    def codes(self, tokens: list[int], voice: str) -> list[int]:
        """Returns the codes that speak the tokens. A token that is neither a word nor a pause is silent."""
        codes = []
        for place, token in enumerate(tokens):
            codes.append(FIRST_PLACE + place)
            if token in SPOKEN:
                codes += self._codes[voice, SPOKEN[token]]
            elif token in PAUSES:
                codes += PAUSE_CODES
        return [*codes, FIRST_PLACE + len(tokens)]

    def excerpts(self, random: np.random.Generator, count: int, length: int) -> np.ndarray:
        """Returns [count, length] codes from anywhere in random sentences."""
        rows: list[list[int]] = []
        while len(rows) < count:
            codes = self.codes(random_tokens(random, MAX_TOKENS), random.choice(VOICES))
            start = max(0, random.integers(-length // 4, len(codes)))
            if start + length <= len(codes):
                rows.append(codes[start : start + length])
        return np.array(rows)

    def sound(self, codes: np.ndarray) -> np.ndarray:
        return self.sounds[codes].reshape(*codes.shape[:-1], -1)


def random_tokens(random: np.random.Generator, count: int) -> list[int]:
    """Draws words in no order, with punctuation, repeats and the letters of unknown words among them."""
    tokens: list[int] = []
    while len(tokens) < count:
        kind = random.random()
        if kind < 0.1:
            tokens.append(random.choice(PAUSES))
        elif kind < 0.13:
            tokens += random.choice(UNKNOWN_WORD_TOKENS, random.integers(1, 6)).tolist()
        elif kind < 0.15:
            tokens.append(random.integers(2, 256))
        elif kind < 0.2 and tokens:
            tokens.append(random.choice(tokens[-2:]))
        else:
            tokens.append(random.integers(min(SPOKEN), len(TOKENS)))
    return [int(token) for token in tokens[:count]]
