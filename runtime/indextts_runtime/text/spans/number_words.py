"""Puts numbers into words, by the spell-out rules of Unicode's locale data (CLDR)."""

import re
from functools import cache, lru_cache

from unicode_rbnf import RbnfEngine

from ..lexicon import Lexicon

MAX_DIGITS = 15  # A longer number has no name in some language.
WITH_POINT = r"""(?:
      (?: [1-9]\d{0,2} (?:,\d{3})++ (?!\d)                  # 1,234,567
        | [1-9]\d? (?:,\d\d){1,4} ,\d{3} (?!\d)             # or 1,00,000
        | [1-9]\d{0,2} (?:[ ]\d{3}){0,3} [ ]000 (?!\d)      # or 10 000
        | \d++
      ) (?:[.·・]\d++)?                                     # a newspaper's point is 36・8
    | (?<![\w.]) \.\d++                                     # or .5
)"""
WITH_POINT_OR_COMMA = r"""(?:
    (?: [1-9]\d{0,2} (?: (?:\.\d{3})+ | (?:,\d{3})+ | (?:[ ]\d{3}){1,7} ) (?!\d) | \d++ )
    (?: [.,]\d++ | ['’]\d\d?+ (?![\d'’"”]) )?               # 12'5, but not the minutes and seconds of 3'45"
)"""
GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d\d){0,4}(?P<mark>[., ])\d{3}(?:(?P=mark)\d{3})*(?!\d)")
NEXT_WORD = re.compile(r" ?([a-záéíóúñ]+)")
FEMININE_ENDING = re.compile(r"(?:as?|ión|iones|dad|dades)$")


def number_pattern(lexicon: Lexicon) -> str:
    """Returns the verbose pattern of a number with its separators and decimals."""
    return WITH_POINT_OR_COMMA if lexicon.code in ("es", "ar") else WITH_POINT


def split_number(number: str, lexicon: Lexicon) -> tuple[str, str]:
    """Returns the digits of the whole part, and the decimals with their point or comma."""
    grouped = GROUPED.match(number)
    # Arabic mostly has a decimal point, but several points can only part thousands.
    point_groups = lexicon.code == "es" or (lexicon.code == "ar" and number.count(".") + ("," in number) > 1)
    if grouped and (grouped["mark"] != "." or point_groups):
        return re.sub(r"\D", "", grouped[0]), number[grouped.end() :]
    whole = re.match(r"\d*", number)
    assert whole
    return whole[0], number[whole.end() :]


def read_number(number: str, lexicon: Lexicon, following: str = "") -> str:
    """Reads a number as it is written. In Spanish it agrees with the words that are `following` it."""
    whole, decimals = split_number(number, lexicon)
    if not whole or len(whole) > MAX_DIGITS or whole.startswith("0"):
        words = read_digits(whole, lexicon)
    elif lexicon.code == "es" and not decimals:
        words = spell(int(whole), "es", _spanish_form(whole, following, lexicon))
    else:
        words = spell(int(whole), lexicon.code)
    if decimals:
        mark = lexicon["point" if decimals[0] == "." else "comma"]
        return lexicon.join(words, mark, read_digits(decimals[1:], lexicon))
    return words


def read_digits(digits: str, lexicon: Lexicon) -> str:
    return lexicon.space.join(spell(int(digit), lexicon.code) for digit in digits)


def read_code(text: str, lexicon: Lexicon) -> str:
    """Reads digit by digit, with a pause between the groups. In Chinese, 1 is then 幺."""
    words = ", ".join(read_digits(group, lexicon) for group in re.findall(r"\d+", text))
    return words.replace("一", "幺") if lexicon.code == "zh" else words


def read_in_pairs(digits: str) -> str:
    """Reads three or four digits as English reads a year or a room: "nineteen oh seven", "two oh four"."""
    first, last = divmod(int(digits), 100)
    if last < 10 and first % 10 == 0 and (first == 20 or not last):
        return spell(int(digits), "en")
    rest = spell(last, "en") if last >= 10 else f"oh {spell(last, 'en')}" if last else "hundred"
    return f"{spell(first, 'en')} {rest}".replace("-", " ")


@lru_cache(4096)
def spell(number: int, language: str, form: str = "numbering") -> str:
    """Returns a number in words. `form` names one of CLDR's spell-out rule sets, such as "ordinal"."""
    words = _speller(language).format_number(number, ruleset_names=[f"spellout-{form}"]).text
    if language == "zh":
        if 0 < number % 10**8 < 10**7:  # CLDR leaves out the zero of 一亿零一百万.
            words = re.sub("亿(?=[^〇亿]+$)", "亿〇", words)
        return re.sub("^二(?=[千万亿])", "两", words.replace("〇", "零"))
    if language == "ar":  # CLDR writes 300 as two words, has no plural of a million, and misspells 2 and 11.
        words = re.sub("ة (?=مائة)", "", words.replace("ثمانية مائة", "ثمانمائة"))
        words = re.sub("(?<=ة )مليون", "ملايين", re.sub("(?<=ة )مليار", "مليارات", words))
        return words.replace("إثن", "اثن").replace("إحدى عشر", "أحد عشر")
    # CLDR misspells the Spanish for 800th.
    return words.replace("〇", "ゼロ").replace("\xad", "").replace("octingés", "octingentés")


def spanish_noun(following: str, lexicon: Lexicon) -> tuple[str, str]:
    """Returns the word that follows and its gender, which is guessed from its ending, if it may be a noun."""
    word = NEXT_WORD.match(following.lower())
    if not word or lexicon.is_word(word[1], "not_noun"):
        return "", ""
    is_feminine = FEMININE_ENDING.search(word[1]) or lexicon.is_word(word[1], "feminine")
    is_masculine = lexicon.is_word(word[1], "masculine")
    return word[1], "feminine" if is_feminine and not is_masculine else "masculine"


def _spanish_form(whole: str, following: str, lexicon: Lexicon) -> str:
    noun, gender = spanish_noun(following, lexicon)
    # A word that is no plural is not being counted, as in "en 2021 ganó".
    is_counted = noun and (whole == "1" or noun.endswith(("s", "mil")))
    return f"cardinal-{gender}" if is_counted else "numbering"


@cache
def _speller(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)
