"""Numbers with their sign, currency or unit, in words from Unicode's locale data (CLDR)."""

import re
from functools import cache, lru_cache

from babel.numbers import get_currency_name
from babel.units import format_unit
from unicode_rbnf import RbnfEngine

from .traced import TracedText
from .wording import Wording

LONGEST_NUMBER = 15  # Digits. Longer ones have no name in some language.
LONGEST_BARE_NUMBER = 7  # Without separators or a unit, a longer one is a code.

UNITS = dict(
    entry.split()
    for entry in (  # noqa: SIM905
        "mg milligram, g gram, kg kilogram, lb pound, lbs pound, oz ounce, nm nanometer, μm micrometer, "
        "mm millimeter, cm centimeter, m meter, km kilometer, ft foot, yd yard, mi mile, ml milliliter, "
        "mL milliliter, L liter, ms millisecond, s second, sec second, min minute, h hour, hr hour, "
        "hrs hour, °C celsius, ºC celsius, °F fahrenheit, ° angle-degree, km/h kilometer-per-hour, "
        "mph mile-per-hour, m/s meter-per-second, cm^2 square-centimeter, m^2 square-meter, m2 square-meter, "
        "km^2 square-kilometer, m^3 cubic-meter, W watt, kW kilowatt, MW megawatt, kWh kilowatt-hour, "
        "V volt, mA milliampere, Hz hertz, kHz kilohertz, MHz megahertz, GHz gigahertz, KB kilobyte, "
        "kB kilobyte, MB megabyte, GB gigabyte, TB terabyte, kcal kilocalorie"
    ).split(", ")
)
CURRENCIES = {"US$": "USD", "HK$": "HKD", "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
CURRENCIES |= {"₩": "KRW", "₽": "RUB"} | {code: code for code in ("USD", "EUR", "GBP", "JPY", "CNY")}
# CLDR's names say which country's money it is. A bare sign does not. For one, and for several.
EVERYDAY_NAMES = {
    "en": {"$": ("dollar", "dollars"), "£": ("pound", "pounds"), "¥": ("yen", "yen")},
    "es": {"$": ("dólar", "dólares"), "£": ("libra", "libras"), "¥": ("yen", "yenes")},
    "zh": {"¥": ("元", "元"), "CNY": ("元", "元")},
    "ja": {"$": ("ドル", "ドル"), "£": ("ポンド", "ポンド")},
    "ar": {"$": ("دولار", "دولار")},
}
CENTS = {"$": ("cent", "cents"), "€": ("cent", "cents"), "£": ("penny", "pence")}
SHORT_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
SCALE = "thousand|[mb]illion|trillion|mil millones|[mb]illones|[mb]illón|mil|ألف|آلاف|مليون|ملايين|مليار"

CURRENCY = "|".join(map(re.escape, CURRENCIES))
LONE_CURRENCY = re.compile("|".join(re.escape(sign) for sign in CURRENCIES if not sign.isalpha()))
UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
WORD_END = "(?![A-Za-zÀ-ÿ\u0621-\u064a])"
UNIT_OR_SIGN = rf" ?(?:[%‰]|(?:{UNIT}|{CURRENCY}){WORD_END})"
# The whole part, with or without separators, and the decimals.
POINT_NUMBER = r"(?P<whole>[1-9]\d{0,2}(?:,\d{3}){1,4}(?!\d)|\d+|(?<![\w.])(?=\.\d))(?P<decimals>\.\d+)?"
EITHER_NUMBER = (
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[., ])\d{3}(?:(?P=mark)\d{3}){0,3}(?!\d)|\d+)(?P<decimals>[.,]\d+)?"
)
NEXT_WORD = re.compile(r" ([a-záéíóúñ]+)")
# In Spanish a number agrees with its noun. These words are no noun, and those are masculine despite the a.
NOT_NOUN = re.compile("a|al|de|del|y|e|o|en|por|para|con|que|es|era|la|las|el|los|más|menos|entre|hasta|se")
FEMININE = re.compile(
    r"(?!días?$|mapas?$|\w*(?:gram|blem|tem|diom)as?$)\w*(?:as?|ción|ciones|dad(?:es)?|vez|veces)"
)


def read_quantities(text: TracedText, wording: Wording) -> TracedText:
    """No digit is left afterwards."""
    text = text.replace(_quantity_pattern(wording.language), lambda match: _quantity(match, wording))
    return text.replace(
        LONE_CURRENCY, lambda sign: set_apart(sign, _currency_name(sign[0], 2, wording.language), wording)
    )


def read_digits(digits: str, wording: Wording) -> str:
    return wording.space.join(spell(int(digit), wording.language) for digit in digits)


@lru_cache(4096)
def spell(number: int, language: str, rules: str = "numbering") -> str:
    words = _engine(language).format_number(number, ruleset_names=[f"spellout-{rules}"]).text
    if language == "zh":
        return re.sub("^二(?=[千万亿])", "两", words.replace("〇", "零"))
    return words.replace("〇", "ゼロ")


def set_apart(match: re.Match[str], words: str, wording: Wording) -> str:
    """The 4 of A4 becomes a word of its own."""
    before = match.string[max(0, match.start() - 1) : match.start()].isalnum()
    after = match.string[match.end() : match.end() + 1].isalnum()
    return wording.space * before + words + wording.space * after


@cache
def _engine(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)


@cache
def _quantity_pattern(language: str) -> re.Pattern[str]:
    number = EITHER_NUMBER if language in ("es", "ar") else POINT_NUMBER
    short_scale = f"(?ai:{'|'.join(SHORT_SCALES)})" if language == "en" else "(?!)"
    return re.compile(
        rf"(?P<minus>(?<![A-Za-zÀ-ÿ0-9%°)-])[-−])?(?:(?P<before>{CURRENCY}) ?(?P<debt>-)?)?{number}"
        rf"(?P<scale> (?:{SCALE}){WORD_END}|[百千]?[万亿億]+|(?(before)(?:{short_scale}){WORD_END}|(?!)))?"
        rf"(?(before)|(?: ?(?P<percent>[%‰])| ?(?P<unit>{UNIT})(?![A-Za-zÀ-ÿ0-9'’]|-[A-Za-z]{{2}})"
        rf"|(?: de)? ?(?P<after>{CURRENCY})(?![A-Za-z0-9]))?)"
        rf"(?P<per>/(?:(?P<per_unit>{UNIT}){WORD_END}|(?=[^\W\d])))?"
    )


def _quantity(match: re.Match[str], wording: Wording) -> str:
    language = wording.language
    whole, decimals = re.sub(r"\D", "", match["whole"]), match["decimals"] or ""
    scale = (match["scale"] or "").strip()
    scale = SHORT_SCALES.get(scale.lower(), scale)
    currency = match["before"] or match["after"]
    cents = 0
    if language in ("en", "es") and currency in CENTS and len(decimals) == 3 and not scale:
        cents, decimals = int(decimals[1:]), ""
    # 100 stands for any number that takes the plain plural.
    count = 100 if decimals or scale or len(whole) > LONGEST_NUMBER else int(whole)
    template = _template(match, count, wording)

    parts = [_whole_part(match, whole, bool(decimals), template, wording)]
    if decimals:
        parts += [wording["point" if decimals[0] == "." else "comma"], read_digits(decimals[1:], wording)]
    words = wording.join(*parts, scale)
    sign = wording["-{}"] if match["minus"] or match["debt"] else "{}"
    if match["unit"] and "{}" in template:  # In 摂氏マイナス五度 the sign is inside.
        words, sign = sign.format(words), "{}"
    words = template.format(words)
    if cents and language == "es":
        words += f" con {spell(cents, language)}"
    elif cents:
        small = f"{spell(cents, language)} {CENTS[currency][cents != 1]}"
        words = f"{words} and {small}" if count else small
    if match["per"]:
        each = _unit_template(match["per_unit"], 1, language).format("").strip() if match["per_unit"] else ""
        words = wording.join(words, wording["per"] if template != "{}" else "", each)
    return set_apart(match, sign.format(words), wording)


def _template(match: re.Match[str], count: int, wording: Wording) -> str:
    """The currency or unit, with `{}` where the number goes."""
    if currency := match["before"] or match["after"]:
        link = " de " if re.search("ll(ón|ones)$", match["scale"] or "") else wording.space
        return "{}" + link + _currency_name(currency, count, wording.language)
    if match["unit"]:
        return _unit_template(match["unit"], count, wording.language)
    return wording["{}" + match["percent"]] if match["percent"] else "{}"


def _whole_part(
    match: re.Match[str], digits: str, has_decimals: bool, template: str, wording: Wording
) -> str:
    following = match["scale"] or template.removeprefix("{}") + match.string[match.end() : match.end() + 30]
    is_bare = digits == match[0] and not following[:1].isalpha() and not digits.endswith("00000")
    if not 0 < len(digits) <= (LONGEST_BARE_NUMBER if is_bare else LONGEST_NUMBER) or digits.startswith("0"):
        return read_digits(digits, wording)
    counts_something = not has_decimals and not match["percent"]
    if wording.language == "es" and counts_something:
        return spell(int(digits), "es", _spanish_form(digits, following))
    if (
        wording.language == "zh"
        and digits == "2"
        and counts_something
        and (template != "{}" or match["scale"])
    ):
        return "两"
    return spell(int(digits), wording.language)


def _currency_name(sign: str, count: int, language: str) -> str:
    if names := EVERYDAY_NAMES[language].get(sign):
        return names[count != 1]
    return get_currency_name(CURRENCIES[sign], count, language)


def _unit_template(symbol: str, count: int, language: str) -> str:
    """Arabic has words for one and for two of a unit, so its template may have no place for the number."""
    template = re.sub(r"\d+", "{}", format_unit(count, UNITS[symbol], format="0", locale=language))
    return "".join(template.split()) if language == "ja" else " ".join(template.split())


def _spanish_form(whole: str, following: str) -> str:
    word = NEXT_WORD.match(following)
    if not word or NOT_NOUN.fullmatch(word[1]):
        return "numbering"
    if whole != "1" and not word[1].endswith(("s", "mil")):  # No plural, so not counted: "en 2021 ganó".
        return "numbering"
    return "cardinal-feminine" if FEMININE.fullmatch(word[1]) else "cardinal-masculine"
