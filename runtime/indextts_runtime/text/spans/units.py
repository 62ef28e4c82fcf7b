"""Names units and currencies, from the lexicon and from Unicode's locale data (CLDR)."""

import re
from functools import cache

from babel.numbers import get_currency_name
from babel.units import UnknownUnitError, format_unit

from ..lexicon import LETTER, Lexicon, any_of
from .span import Span

PLURAL = 100  # This stands for any count that takes the plain plural.
WORD_END = f"(?![{LETTER}])"
POWERS = {"^2": "square", "^3": "cubic"}

Names = str | list[str]  # This is a unit's name in CLDR, or its words: the singular and perhaps the plural.


def unit_pattern(lexicon: Lexicon, *tables: str) -> str:
    """Returns the pattern of a unit from these tables, with any square or cube, that starts no word."""
    symbols = any_of(symbol for table in tables for symbol in lexicon.table(table))
    more_of_a_word = rf"[{LETTER}\d] | ['’&][A-Za-z] | - (?!long|wide|high|tall|deep|thick) [A-Za-z]{{2}}"
    return rf"(?: {symbols} (?:\^[23](?!\d))? (?!{more_of_a_word}) )"


@cache
def currency_pattern(lexicon: Lexicon) -> str:
    """Matches a currency. A code, or a sign such as US$, may be in lower case unless that is a word."""
    signs = [*lexicon.table("currencies"), *_codes(lexicon)]
    words = lexicon.table("currency_codes")["words"]
    lower = [sign.lower() for sign in signs if sign.lower() not in words]
    return any_of({*signs, *lower})


def currency_name(sign: str, count: int, lexicon: Lexicon) -> str:
    if names := lexicon.table("currency_names").get(_usual_form(sign, lexicon)):
        return for_count(names, count)
    return get_currency_name(currency_code(sign, lexicon), count, lexicon.code)


def currency_code(sign: str, lexicon: Lexicon) -> str:
    return str(lexicon.table("currencies").get(_usual_form(sign, lexicon), sign.upper()))


def _usual_form(sign: str, lexicon: Lexicon) -> str:
    signs = lexicon.table("currencies")
    return next((known for known in signs if known.lower() == sign.lower()), sign.upper())


def _codes(lexicon: Lexicon) -> list[str]:
    return [*lexicon.table("currency_codes")["everywhere"], *lexicon.table("currency_codes").get("local", [])]


def unit_template(symbol: str, count: int, lexicon: Lexicon, is_rate: bool = False) -> str:
    """Returns the words for `count` of a unit, with `{}` where the number goes.

    Arabic has words for one and for two of a unit, so its template may have no place for the number.
    """
    has_power = symbol[-2:] in POWERS and symbol not in lexicon.table("units")
    base, power = (symbol[:-2], POWERS[symbol[-2:]]) if has_power else (symbol, "")
    rate_names = is_rate and lexicon.table("rate_units").get(base)
    names = rate_names or lexicon.table("units").get(base) or lexicon.table("cued_units")[base][0]
    if not power:
        return _template(names, count, lexicon)
    try:
        return _template(f"{power}-{names}", count, lexicon)
    except UnknownUnitError:
        name = _template(names, count, lexicon).format("").strip()
        return lexicon.join("{}", lexicon[power].format(name))


def for_count(names: list[str], count: int) -> str:
    return names[0] if count == 1 else names[-1]


def _template(names: Names, count: int, lexicon: Lexicon) -> str:
    if isinstance(names, list):
        return lexicon.join("{}", for_count(names, count))
    template = re.sub(r"\d+", "{}", format_unit(count, names, format="0", locale=lexicon.code))
    return "".join(template.split()) if lexicon.code == "ja" else " ".join(template.split())


def has_unit(span: Span) -> bool:
    """Tells whether a unit, a currency, a scale or a word for counting comes directly after the span."""
    return bool(_unit_after(span.lexicon).match(span.after)) or span.precedes_cue("counter")


@cache
def _unit_after(lexicon: Lexicon) -> re.Pattern[str]:
    words = f"(?:{currency_pattern(lexicon)}|{any_of(lexicon.table('scales'))}){WORD_END}(?!\\d)"
    return re.compile(rf"[ ]? (?: [%‰] | {unit_pattern(lexicon, 'units')} | {words} )", re.VERBOSE)
