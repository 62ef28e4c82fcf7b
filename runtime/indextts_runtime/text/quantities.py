"""Reads numbers with their sign, currency or unit, in words from Unicode's locale data (CLDR)."""

import re
from functools import cache, lru_cache

from unicode_rbnf import RbnfEngine

from .traced import TracedText
from .units import CENTS, CURRENCY, LONE_CURRENCY, UNIT, WORD_END, currency_name, unit_template
from .wording import Wording

MAX_DIGITS = 15  # A longer number has no name in some language.
MAX_BARE_DIGITS = 7  # Without separators or a unit, a longer number is a serial number.
PLURAL_COUNT = 100  # This stands for any number that takes the plain plural.
NO_UNIT = "{}"  # This is the template of a number that stands alone.

SHORT_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# The next three are fragments of the verbose pattern in `_quantity_pattern`.
SCALE = r"""
    # English
      thousand | [mb]illion | trillion
    # Spanish
    | mil[ ]millones | [mb]illones | [mb]illón | mil
    # Arabic
    | ألف|آلاف|مليون|ملايين|مليار
"""
NUMBER_WITH_POINT = r"""
    (?P<whole> [1-9]\d{0,2} (?:,\d{3}){1,4} (?!\d)  # 1,234,567
             | \d+                                  # or 1234567
             | (?<![\w.]) (?=\.\d)                  # or nothing, as in .5
    )
    (?P<decimals> \.\d+ )?
"""
NUMBER_WITH_POINT_OR_COMMA = r"""
    (?P<whole> [1-9]\d{0,2} (?P<mark>[., ]) \d{3}   # 1.234, 1,234 or 1 234,
               (?: (?P=mark) \d{3} ){0,3} (?!\d)    # and more groups with the same mark
             | \d+                                  # or 1234567
    )
    (?P<decimals> [.,]\d+ )?
"""

# In Spanish a number agrees with the noun that follows it.
NEXT_WORD = re.compile(r" ([a-záéíóúñ]+)")
NOT_NOUN = re.compile("a|al|de|del|y|e|o|en|por|para|con|que|es|era|la|las|el|los|más|menos|entre|hasta|se")
FEMININE = re.compile(
    r"""
    (?! días?$ | mapas?$ | \w*(?:gram|blem|tem|diom)as?$ )      # not a noun that is masculine despite its a,
    \w* (?: as? | ción | ciones | dad(?:es)? | vez | veces )    # but one with a feminine ending
    """,
    re.VERBOSE,
)


def read_quantities(text: TracedText, wording: Wording) -> TracedText:
    """Writes out every number and currency sign, so that no digit is left."""

    def read_lone_currency(sign: re.Match[str]) -> str:
        return set_apart(sign, currency_name(sign[0], 2, wording.language), wording)

    text = text.replace(_quantity_pattern(wording.language), lambda match: _read_quantity(match, wording))
    return text.replace(LONE_CURRENCY, read_lone_currency)


def read_digits(digits: str, wording: Wording) -> str:
    return wording.space.join(spell(int(digit), wording.language) for digit in digits)


@lru_cache(4096)
def spell(number: int, language: str, form: str = "numbering") -> str:
    """Returns a number in words. `form` names one of CLDR's spell-out rule sets, such as "ordinal"."""
    words = _speller(language).format_number(number, ruleset_names=[f"spellout-{form}"]).text
    if language == "zh":
        return re.sub("^二(?=[千万亿])", "两", words.replace("〇", "零"))
    return words.replace("〇", "ゼロ")


def set_apart(match: re.Match[str], words: str, wording: Wording) -> str:
    """Adds a space where the words for a match would touch a letter or a digit, as the 4 of A4 would."""
    if match.string[max(0, match.start() - 1) : match.start()].isalnum():
        words = wording.space + words
    if match.string[match.end() : match.end() + 1].isalnum():
        words += wording.space
    return words


@cache
def _speller(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)


@cache
def _quantity_pattern(language: str) -> re.Pattern[str]:
    number = NUMBER_WITH_POINT_OR_COMMA if language in ("es", "ar") else NUMBER_WITH_POINT
    never = "(?!)"
    short_scale = f"(?ai:{'|'.join(SHORT_SCALES)})" if language == "en" else never
    return re.compile(
        rf"""
        (?P<minus> (?<![A-Za-zÀ-ÿ0-9%°)-]) [-−] )?                          # a minus sign that is no hyphen
        (?: (?P<before>{CURRENCY}) [ ]? (?P<debt>-)? )?                     # $5 or $-5
        {number}
        (?P<scale> [ ] (?:{SCALE}) {WORD_END}                               # 5 million
                 | [百千]?[万亿億]+                                         # or 5万
                 | (?(before) (?:{short_scale}) {WORD_END} | {never} )      # or $5k, but only for money
        )?
        (?(before) |                                                        # unless a currency came first:
            (?: [ ]? (?P<percent>[%‰])                                      # 5%
              | [ ]? (?P<unit>{UNIT})                                       # or 5 kg,
                (?! [A-Za-zÀ-ÿ0-9'’] | -[A-Za-z]{{2}} )                     # if that does not start a word
              | (?:[ ]de)? [ ]? (?P<after>{CURRENCY}) (?![A-Za-z0-9])       # or 5 €
            )?
        )
        (?P<per> / (?: (?P<per_unit>{UNIT}) {WORD_END} | (?=[^\W\d]) ) )?   # /kg, or the slash of /month
        """,
        re.VERBOSE,
    )


def _read_quantity(match: re.Match[str], wording: Wording) -> str:
    language = wording.language
    whole = re.sub(r"\D", "", match["whole"])
    decimals = match["decimals"] or ""  # They start with their point or comma.
    scale = (match["scale"] or "").strip()
    scale = SHORT_SCALES.get(scale.lower(), scale)
    currency = match["before"] or match["after"]
    cents = 0
    if language in ("en", "es") and currency in CENTS and len(decimals) == len(".99") and not scale:
        cents = int(decimals[1:])
        decimals = ""
    count = PLURAL_COUNT if decimals or scale or len(whole) > MAX_DIGITS else int(whole)
    template = _template(match, count, wording)

    parts = [_read_whole_part(match, whole, bool(decimals), template, wording)]
    if decimals:
        parts += [wording["point" if decimals[0] == "." else "comma"], read_digits(decimals[1:], wording)]
    words = wording.join(*parts, scale)

    is_negative = bool(match["minus"] or match["debt"])
    sign_is_inside = bool(match["unit"]) and "{}" in template  # An example is 摂氏マイナス五度.
    if is_negative and sign_is_inside:
        words = wording["-{}"].format(words)
    words = template.format(words)
    if cents:
        words = _add_cents(words, count, cents, currency, language)
    if match["per"]:
        words = _add_rate(words, match["per_unit"], template, wording)
    if is_negative and not sign_is_inside:
        words = wording["-{}"].format(words)
    return set_apart(match, words, wording)


def _template(match: re.Match[str], count: int, wording: Wording) -> str:
    """Returns the words for the currency, unit or percent sign, with `{}` where the number goes."""
    if currency := match["before"] or match["after"]:
        # Spanish says "dos millones de euros".
        link = " de " if re.search("ll(ón|ones)$", match["scale"] or "") else wording.space
        return "{}" + link + currency_name(currency, count, wording.language)
    if match["unit"]:
        return unit_template(match["unit"], count, wording.language)
    return wording["{}" + match["percent"]] if match["percent"] else NO_UNIT


def _read_whole_part(
    match: re.Match[str], digits: str, has_decimals: bool, template: str, wording: Wording
) -> str:
    """Reads the digits before the decimals, in the form that agrees with the words after them."""
    following = match["scale"] or template.removeprefix("{}") + match.string[match.end() : match.end() + 30]
    is_bare = digits == match[0] and not following[:1].isalpha() and not digits.endswith("00000")
    max_digits = MAX_BARE_DIGITS if is_bare else MAX_DIGITS
    if not digits or len(digits) > max_digits or digits.startswith("0"):
        return read_digits(digits, wording)
    if not has_decimals and not match["percent"]:  # The number may count something.
        if wording.language == "es":
            return spell(int(digits), "es", _spanish_form(digits, following))
        if wording.language == "zh" and digits == "2" and (template != NO_UNIT or match["scale"]):
            return "两"
    return spell(int(digits), wording.language)


def _add_cents(words: str, count: int, cents: int, currency: str, language: str) -> str:
    """Adds the cents to `words`, which say `count` of the currency. English leaves out "zero dollars"."""
    if language == "es":
        return f"{words} con {spell(cents, language)}"
    singular, plural = CENTS[currency]
    cent_words = f"{spell(cents, language)} {singular if cents == 1 else plural}"
    return f"{words} and {cent_words}" if count else cent_words


def _add_rate(words: str, per_unit: str | None, template: str, wording: Wording) -> str:
    """Reads the slash after a quantity, and any unit after it. After a number alone the slash is silent."""
    per = wording["per"] if template != NO_UNIT else ""
    unit = unit_template(per_unit, 1, wording.language).format("").strip() if per_unit else ""
    return wording.join(words, per, unit)


def _spanish_form(whole: str, following: str) -> str:
    """Returns the rule set that makes a Spanish number agree with the noun that it counts, if any."""
    word = NEXT_WORD.match(following)
    if not word or NOT_NOUN.fullmatch(word[1]):
        return "numbering"
    # A word that is no plural is not being counted, as in "en 2021 ganó".
    if whole != "1" and not word[1].endswith(("s", "mil")):
        return "numbering"
    return "cardinal-feminine" if FEMININE.fullmatch(word[1]) else "cardinal-masculine"
