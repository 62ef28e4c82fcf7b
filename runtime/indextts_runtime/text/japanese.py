"""Divides Japanese into words, as the text that IndexTTS-2.5 learnt from was."""

import re
import threading
from functools import cache
from typing import Any

from .readings import MARKS
from .traced import TracedText

NOT_INSTALLED = (
    'Japanese is not divided into words, which the model expects; pip install "indextts-triton[japanese]"'
)
# A reading stays whole. MeCab stops at a NUL, and its time is quadratic in a run of one kind of character,
# unless that is hiragana or kanji.
OTHER = f"[^ \0{MARKS}\u3041-\u3096\u4e00-\u9fff]"
PART = re.compile(
    f"(?P<spaces> +)|(?P<whole>[{MARKS}].*?[{MARKS}]|\0)"
    f"|(?:{OTHER}{{0,256}}+[\u3041-\u3096\u4e00-\u9fff])*+{OTHER}{{0,256}}"
)
TAGGING = threading.Lock()  # A tagger reuses its nodes.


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
        with TAGGING:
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
    # By name, because another installed dictionary would give other words.
    return fugashi.Tagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc"')
