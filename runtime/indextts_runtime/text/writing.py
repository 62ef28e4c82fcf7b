"""Knows how languages are written: their scripts and their letter case."""

import unicodedata
from functools import lru_cache

LATIN, CJK = "LATIN", "CJK"
# A script's name is the first word of its letters' names in Unicode. Its commonest language comes first.
LANGUAGES_OF_SCRIPT = {
    script: languages.split()
    for script, languages in {
        CJK: "zh ja yue minnan wuyu dialect zhen zh/en",
        "ARABIC": "ar fa ur ps sd",
        "CYRILLIC": "ru uk be bg mk sr kk ky mn tg tt ba",
        "DEVANAGARI": "hi mr ne sa",
        "BENGALI": "bn as",
        "HEBREW": "he yi",
        "ARMENIAN": "hy",
        "ETHIOPIC": "am",
        "GEORGIAN": "ka",
        "GREEK": "el",
        "GUJARATI": "gu",
        "GURMUKHI": "pa",
        "HANGUL": "ko",
        "KANNADA": "kn",
        "KHMER": "km",
        "LAO": "lo",
        "MALAYALAM": "ml",
        "MYANMAR": "my",
        "ORIYA": "or",
        "SINHALA": "si",
        "TAMIL": "ta",
        "TELUGU": "te",
        "THAI": "th",
        "TIBETAN": "bo",
    }.items()
}
SCRIPT_OF_LANGUAGE = {code: script for script, codes in LANGUAGES_OF_SCRIPT.items() for code in codes}

# This is for character classes. To Python, accents and vowel signs are no part of a word.
SIGNS = "".join(sign for sign in map(chr, range(0x300, 0x1E00)) if unicodedata.category(sign)[0] == "M")

DOTTED_I = ("tr", "az")  # These languages have a dotted and a dotless I, in both cases.


def script_of(language: str) -> str:
    return SCRIPT_OF_LANGUAGE.get(language, LATIN)


@lru_cache(4096)
def script_of_letter(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def recase(text: str, case: str, language: str) -> str:
    """Writes text in `upper` or `lower` case, by the language's own rules. Any other `case` keeps it."""
    if case == "upper":
        return (text.replace("i", "İ") if language in DOTTED_I else text).upper()
    if case == "lower":
        return (text.replace("İ", "i").replace("I", "ı") if language in DOTTED_I else text).lower()
    return text
