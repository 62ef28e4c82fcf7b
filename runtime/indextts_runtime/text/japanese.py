"""Puts spaces between Japanese words, as in the text that IndexTTS-2.5 was trained on."""

import re
import threading
from functools import cache
from typing import Any

from .readings import MARKS
from .traced import TracedText

NOT_INSTALLED = (
    'Japanese is not divided into words, which the model expects; pip install "indextts-triton[japanese]"'
)
# MeCab is given the text in parts. It stops at a NUL, and its time is quadratic in a run of one kind of
# character, unless that is hiragana or kanji.
HIRAGANA_OR_KANJI = "\u3041-\u3096\u4e00-\u9fff"
OTHER = rf"[^ \0{MARKS}{HIRAGANA_OR_KANJI}]"
PART = re.compile(
    rf"""
      (?P<spaces> [ ]+ )
    | (?P<whole> [{MARKS}] .*? [{MARKS}] | \0 )         # or a reading or a NUL, which MeCab does not get
    | (?: {OTHER}{{0,256}}+ [{HIRAGANA_OR_KANJI}] )*+   # or text with no long run of other characters,
      {OTHER}{{0,256}}                                  # which ends 256 characters into such a run
    """,
    re.VERBOSE,
)
TAGGER_LOCK = threading.Lock()  # A tagger reuses its nodes, so only one thread may use it at a time.


def divide_words(text: TracedText, warnings: list[str]) -> TracedText:
    tagger = _tagger()
    if tagger is None:
        warnings.append(NOT_INSTALLED)
        return text
    parts: list[TracedText] = []
    after_word = False
    for part in PART.finditer(text.text):
        if not part[0].strip():
            parts.append(text[part.start() : part.end()])
            after_word = False
            continue
        end = part.start()
        with TAGGER_LOCK:
            words = [part[0]] if part["whole"] else [node.surface for node in tagger(part[0])]
        for word in words:
            start = text.text.index(word, end)
            end = start + len(word)
            if after_word:
                parts.append(TracedText(" ", parts[-1].origins[-1:]))
            parts.append(text[start:end])
            after_word = True
    return TracedText.join(parts)


@cache
def _tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError:
        return None
    # The dictionary is named, because another installed one would give other words.
    return fugashi.Tagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc"')
