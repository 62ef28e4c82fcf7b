"""Pronunciations that the writer spelt out: `<word|reading>`, and pinyin with tone digits.

Text holds no lone surrogate, as no UTF-8 input can. So they are free to stand for the control tokens around
a reading, and to hide a reading's letters and digits from the rules that follow.
"""

import re

from .languages import PINYIN_WORD, SYLLABLE
from .traced import TracedText

PHONEMES, PINYIN = "\ud800", "\ud801"
MARKS = PHONEMES + PINYIN
READING = re.compile(f"([{MARKS}].*?[{MARKS}])")
COMMON_HAN = re.compile("[\u4e00-\u9fff]")
KANA = re.compile("[\u3040-\u309f]+|[\u30a0-\u30ff]+")
# Stricter than the official pattern, which takes `a < b | c > d` for one.
ANNOTATION = re.compile(r"<(?! )([^<|>\n]++)(?<! )\|(?! )([^<|>\n]++)(?<! )>")
PINYIN_RUN = re.compile(rf"{PINYIN_WORD}(?: {PINYIN_WORD})*")
PRODUCT_NAME = re.compile("[AEO][1-5]")
HIDDEN = "\udc00-\udc7f"
HIDE = {code: 0xDC00 + code for code in range(128)}
SHOW = {hidden: code for code, hidden in HIDE.items()}


def mark_reading(word: str, reading: str) -> str:
    """As IndexTTS-2.5 takes it."""
    if KANA.fullmatch(reading):
        return f" {reading} "
    mark = PINYIN if COMMON_HAN.search(word) else PHONEMES
    return mark + reading.upper() + mark


def hide_annotations(text: TracedText, marked: bool) -> TracedText:
    """A model without marks can only follow pinyin, and otherwise gets the plain word."""

    def rewrite(annotation: re.Match[str]) -> str:
        word, reading = annotation.groups()
        if marked:
            return mark_reading(word, reading).translate(HIDE)
        return _pinyin(reading, marked) if PINYIN_RUN.fullmatch(reading) else word

    return text.replace(ANNOTATION, rewrite)


def hide_pinyin(text: TracedText, marked: bool) -> TracedText:
    def rewrite(word: re.Match[str]) -> str:
        """`A4` is paper, unless it stands among other syllables."""
        around = word.string[max(0, word.start() - 8) : word.end() + 8]
        if PRODUCT_NAME.fullmatch(word[0]) and all(map(PRODUCT_NAME.fullmatch, SYLLABLE.findall(around))):
            return word[0]
        return _pinyin(word[0], marked)

    return text.replace(re.compile(PINYIN_WORD), rewrite)


def show_readings(text: TracedText) -> TracedText:
    return TracedText(text.text.translate(SHOW), text.origins)


def without_marks(text: str) -> str:
    """For people to read."""
    text = re.sub(f"[{MARKS}](?=[,.!?…])", "", text)
    return " ".join(re.sub(f"[{MARKS}]", " ", text).split())


def _pinyin(typed: str, marked: bool) -> str:
    """The models spell ü as V, also after j, q and x, where pinyin leaves out its dots."""
    syllables = SYLLABLE.findall(re.sub("Ü|(?<=[JQX])U|(?<=[LN])U(?=E)", "V", typed.upper()))
    mark = PINYIN if marked else " "
    return "".join(mark + syllable.translate(HIDE) + mark for syllable in syllables)
