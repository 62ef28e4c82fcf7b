"""Estimates how long a text takes to say, from its writing alone, so that any mix of languages is covered.

The trained talker keeps its place in a text for 25 to 30 s, and then invents words. Tokens are a poor measure
of that: it is reported to say 3.1 a second in English, and 4.3 in Chinese. These rates agree with both.
"""

import re

from indextts_protocol.text.sentences import OWN_COMMAS, OWN_ENDS

from ..readings import MARKS, PHONEMES, PINYIN

MAX_SEGMENT_SECONDS = 20  # This bounds a segment unless a request gives `max_text_tokens_per_segment`.

HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA = "\u3040-\u30ff\uff66-\uff9f"
HANGUL = "\uac00-\ud7af"
ALPHABETS = "a-zA-Z\u00c0-\u024f\u0370-\u052f\u1e00-\u1eff"  # These write every vowel.
SECONDS = {
    "phonemes": 0.08,  # This is for each phoneme of a reading.
    "syllable": 0.24,
    "kana": 0.14,
    "word": 0.12,  # Each of the word's letters adds to this.
    "digit": 0.35,
    "letter": 0.12,  # In Arabic, Thai or Devanagari, a letter often implies a vowel.
    "pause": 0.2,
}
SECONDS_PER_LETTER = 0.048
UNIT = re.compile(
    rf"""
      (?P<phonemes> {PHONEMES} [^{MARKS}]* {PHONEMES} )
    | (?P<syllable> {PINYIN} [^{MARKS}]* {PINYIN} | [{HAN}{HANGUL}] )
    | (?P<kana> [{KANA}] )
    | (?P<word> [{ALPHABETS}]+ (?: ['’] [{ALPHABETS}]+ )* )
    | (?P<digit> \d )
    | (?P<letter> [^\W_] )
    | (?P<pause> [,.;:!?…、。，；：！？؛{OWN_COMMAS}{OWN_ENDS}]+ )
    """,
    re.VERBOSE,
)


def expected_seconds(text: str) -> float:
    seconds = 0.0
    for unit in UNIT.finditer(text):
        kind, written = str(unit.lastgroup), unit[0]
        if kind == "word":
            seconds += SECONDS[kind] + SECONDS_PER_LETTER * len(written)
        elif kind == "phonemes":
            seconds += SECONDS[kind] * len(written.replace(".", " ").split())
        elif kind == "syllable":  # A reading may hold several.
            seconds += SECONDS[kind] * max(1, len(written.split()))
        else:
            seconds += SECONDS[kind]
    return seconds
