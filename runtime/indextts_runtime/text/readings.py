"""Handles readings, the pronunciations that a writer spells out as `<word|reading>` or as pinyin.

No UTF-8 input can hold a lone surrogate. So surrogates are free to stand for the control tokens around
a reading, and to hide a reading's letters and digits from the rules that follow.
"""

import re

from indextts_protocol.text.markup import ANNOTATION

from .languages import PINYIN_WORD, SYLLABLE
from .traced import TracedText

# One of these two marks stands on each side of a reading.
PHONEMES = "\ud800"
PINYIN = "\ud801"
MARKS = PHONEMES + PINYIN
READING = re.compile(f"([{MARKS}].*?[{MARKS}])")
COMMON_HAN = re.compile("[\u4e00-\u9fff]")
KANA = re.compile("[\u3040-\u309f]+|[\u30a0-\u30ff]+")
PINYIN_RUN = re.compile(rf"{PINYIN_WORD.pattern} (?: [ ] {PINYIN_WORD.pattern} )*", re.VERBOSE)
# These syllables are more often a paper size, "best of five", or part of a chemical formula.
NAME = re.compile("(?:[AEO]|SE|[CNS]O|Ba|Ca|Co|Cu|Fe|Li|Na|Si|Ti)[1-5]|BO[135]")
# In lower case, a1 and e4 are a variable or a square only beside other such names, or operators.
LOWER_NAME = re.compile("[aeo][1-5]")
NOTATION = re.compile(r"(?<![A-Za-z])[A-Z]?x?[a-z]\d|[=+*^]|\d\.|[棋兵]")
# A reading is hidden by moving its ASCII characters into this range.
HIDDEN = "\udc00-\udc7f"
HIDE = {plain: 0xDC00 + plain for plain in range(128)}
SHOW = {hidden: plain for plain, hidden in HIDE.items()}


def mark_reading(word: str, reading: str) -> str:
    """Returns a reading as IndexTTS-2.5 takes it: kana as they are, and anything else between marks."""
    if KANA.fullmatch(reading):
        return f" {reading} "
    mark = PINYIN if COMMON_HAN.search(word) else PHONEMES
    return mark + reading.upper() + mark


def hide_annotations(text: TracedText, marks_readings: bool) -> TracedText:
    """Replaces each `<word|reading>` with its reading, hidden until `show_readings`.

    A model that does not mark readings can follow only pinyin, and otherwise gets the plain word.
    """

    def rewrite(annotation: re.Match[str]) -> str:
        word, reading = annotation.groups()
        if marks_readings:
            return mark_reading(word, reading).translate(HIDE)
        return _pinyin(reading, marks_readings) if PINYIN_RUN.fullmatch(reading) else word

    return text.replace(ANNOTATION, rewrite)


def hide_pinyin(text: TracedText, marks_readings: bool) -> TracedText:
    """Turns each word of pinyin with tone digits into a reading, hidden until `show_readings`."""

    def rewrite(word: re.Match[str]) -> str:
        # `A4` is a size of paper, unless it stands among other syllables.
        around = word.string[max(0, word.start() - 8) : word.end() + 8]
        others = [
            syllable for syllable in SYLLABLE.findall(around + " " + word[0]) if not NAME.fullmatch(syllable)
        ]
        wider = word.string[max(0, word.start() - 24) : word.end() + 24].replace(word[0], " ")
        if not others or (all(map(LOWER_NAME.fullmatch, others)) and NOTATION.search(wider)):
            return word[0]
        return _pinyin(word[0], marks_readings)

    return text.replace(PINYIN_WORD, rewrite)


def show_readings(text: TracedText) -> TracedText:
    return TracedText(text.text.translate(SHOW), text.origins)


def without_marks(text: str) -> str:
    """Removes the marks around readings, for text that people will read."""
    text = re.sub(f"[{MARKS}](?=[,.!?…])", "", text)
    return " ".join(re.sub(f"[{MARKS}]", " ", text).split())


def _pinyin(typed: str, marks_readings: bool) -> str:
    """Returns pinyin as hidden syllables, each between marks or spaces."""
    # The models spell ü as V, also where pinyin leaves out its dots, as after j, q and x.
    syllables = SYLLABLE.findall(re.sub("Ü|(?<=[JQX])U|(?<=[LN])U(?=E)", "V", typed.upper()))
    mark = PINYIN if marks_readings else " "
    return "".join(mark + syllable.translate(HIDE) + mark for syllable in syllables)
