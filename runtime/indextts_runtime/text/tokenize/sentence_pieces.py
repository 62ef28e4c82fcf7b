"""Tokenises text for IndexTTS-2. `split` makes the segments of the official code without its normaliser."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from ...errors import InvalidInput
from ...manifest.fine_tune import TRADITIONAL_CHINESE
from ..languages import EMBEDDED_LANGUAGES, Languages
from ..traced import TracedText
from ..writing import recase
from .alphabet import Alphabet
from .punctuation import fold_punctuation, fold_string
from .tokenizer import TokenSpan, language_codes, warn_if_untrained, warn_of_unknown

CJK = re.compile(
    "[\u1100-\u11ff\u2e80-\ua4cf\ua840-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff65-\uffdc\U00020000-\U0002ffff]"
)
AROUND_CJK = re.compile(f"({CJK.pattern})")
TRAINED_LANGUAGES = ("zh", "en")
WHITESPACE = re.compile(r"\s+")
PAUSES = {",", "▁,", "-"}
SENTENCE_ENDS = {".", "!", "?", "▁.", "▁?", "▁..."}
QUOTES = {"'", "▁'"}


class SentencePieces:
    """Implements `Tokenizer` for IndexTTS-2, with a SentencePiece model."""

    language_rows = 1
    marks_readings = False

    def __init__(self, path: Path, declared: Sequence[str] = (), letter_case: str = "") -> None:
        self._model = SentencePieceProcessor(model_proto=path.read_bytes())
        self.size: int = self._model.get_piece_size()
        if not self.size:
            raise ValueError(f"{path} is empty")
        self._alphabet = Alphabet(self._model)
        self._case = letter_case or self._alphabet.case
        self._trained = tuple(dict.fromkeys([*language_codes(declared), *TRAINED_LANGUAGES]))
        self.languages = Languages(
            language_codes(declared),
            self._can_write,
            keeps_traditional=TRADITIONAL_CHINESE in declared or self._alphabet.has_traditional_chinese,
            spaces_japanese=False,  # Each character gets spaces around it anyway.
        )

    def choose_language(self, requested: str, guess: str, warnings: list[str]) -> tuple[str, int]:
        language = guess if requested == "auto" else requested
        if not self._can_write(language):
            *codes, last = self._trained
            raise InvalidInput(
                "lang", f"must be auto, {', '.join(codes)} or {last} for IndexTTS-2 with this vocabulary"
            )
        warn_if_untrained(language, self._trained, warnings)
        return language, 0

    def encode(self, text: str, language: str) -> list[int]:
        return self._model.encode(self._as_trained(text, language))

    def unknown_characters(self, text: str, language: str) -> str:
        encoded = self._model.encode_as_offset_mapping(self._as_trained(text, language))
        return self._unknown(encoded["pieces"], encoded["ids"])

    def split(self, text: TracedText, language: str, limit: int, warnings: list[str]) -> list[TokenSpan]:
        if len(text.text.strip()) > 1:
            text = (
                fold_punctuation(text)
                .replace(CJK, lambda match: f" {match[0]} ")
                .recase(partial(recase, case=self._case, language=language))
            )
            text = text.replace(WHITESPACE, _tidy)
        encoded = self._model.encode_as_offset_mapping(text.text)
        ids, tokens, offsets = encoded["ids"], encoded["pieces"], encoded["offsets"]
        spans = []
        for segment in _pack(_phrases(tokens, limit), limit):
            spoken = "".join(tokens[i] for i in segment).replace("▁", " ").strip()
            start = min(offsets[segment[0]][0], len(text.text) - 1)
            spans.append(TokenSpan([ids[i] for i in segment], spoken, text.origins[start]))
        warn_of_unknown(self._unknown(tokens, ids), warnings)
        return spans

    def _unknown(self, tokens: list[str], ids: list[int]) -> str:
        return "".join(token for token, id_ in zip(tokens, ids, strict=True) if self._model.is_unknown(id_))

    def _can_write(self, language: str) -> bool:
        return language in self._trained or (
            language in EMBEDDED_LANGUAGES and self._alphabet.writes(language)
        )

    def _as_trained(self, text: str, language: str) -> str:
        """Writes text as the model saw it in training: in its case, with spaces around CJK characters."""
        text = self._alphabet.spell(recase(fold_string(text), self._case, language), language)
        return " ".join(" ".join(AROUND_CJK.split(text)).split())


def _tidy(gap: re.Match[str]) -> str:
    """Makes one space of a gap at either end or beside a CJK character. SentencePiece handles other gaps."""
    at_an_end = gap.start() == 0 or gap.end() == len(gap.string)
    return " " if at_an_end or CJK.search(gap.string, gap.start() - 1, gap.end() + 1) else gap[0]


def _phrases(tokens: list[str], limit: int) -> list[list[int]]:
    """Groups the tokens' positions into phrases, cut at punctuation, or by count where there is none."""
    phrases: list[list[int]] = []
    run: list[int] = []
    for position, token in enumerate(tokens):
        run.append(position)
        if len(run) > limit:
            phrases += [run[:-1], run[-1:]]
        elif token in PAUSES:
            phrases.append(run)
        elif token in SENTENCE_ENDS and len(run) > 2:
            # A closing quote ends this phrase, and in the official code it also starts the next.
            quoted = position + 1 < len(tokens) and tokens[position + 1] in QUOTES
            phrases.append([*run, position + 1] if quoted else run)
        else:
            continue
        run = []
    return [*phrases, run] if run else phrases


def _pack(phrases: list[list[int]], limit: int) -> list[list[int]]:
    """Joins consecutive phrases into segments of at most `limit` tokens."""
    segments: list[list[int]] = []
    for phrase in phrases:
        if segments and len(segments[-1]) + len(phrase) <= limit:
            segments[-1] += phrase
        else:
            segments.append(phrase)
    return segments
