"""Gives one language's locale data in the form that the reader needs."""

import datetime
import re
from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml
from babel import Locale, UnknownLocaleError, dates, numbers, units
from babel.core import get_global
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

ALIASES = {"tl": "fil", "jw": "jv"}  # The model's codes are Whisper's.
# Every language writes these symbols, besides its own.
UNITS = {
    **{"km": "length-kilometer", "m": "length-meter", "cm": "length-centimeter", "mm": "length-millimeter"},
    **{"kg": "mass-kilogram", "g": "mass-gram", "mg": "mass-milligram"},
    **{"l": "volume-liter", "L": "volume-liter", "ml": "volume-milliliter", "mL": "volume-milliliter"},
    **{"km^2": "area-square-kilometer", "m^2": "area-square-meter", "m2": "area-square-meter"},
    **{"km2": "area-square-kilometer", "ha": "area-hectare", "m^3": "volume-cubic-meter"},
    **{"km/h": "speed-kilometer-per-hour", "m/s": "speed-meter-per-second"},
    **{"°C": "temperature-celsius", "°F": "temperature-fahrenheit", "°": "angle-degree"},
    **{"h": "duration-hour", "min": "duration-minute", "ms": "duration-millisecond"},
    **{"kB": "digital-kilobyte", "KB": "digital-kilobyte", "MB": "digital-megabyte"},
    **{"GB": "digital-gigabyte", "TB": "digital-terabyte"},
    **{"Hz": "frequency-hertz", "kHz": "frequency-kilohertz", "MHz": "frequency-megahertz"},
    **{"GHz": "frequency-gigahertz", "W": "power-watt", "kW": "power-kilowatt", "MW": "power-megawatt"},
    **{"kWh": "energy-kilowatt-hour", "kcal": "energy-kilocalorie", "V": "electric-volt"},
    **{"%": "concentr-percent", "‰": "concentr-permille"},
}
CURRENCIES = {
    **{"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₫": "VND", "₺": "TRY"},
    **{"₩": "KRW", "₽": "RUB", "฿": "THB", "₴": "UAH", "₪": "ILS", "₱": "PHP", "R$": "BRL"},
}
SAMPLE_DAY = datetime.date(2024, 3, 15)


class LocaleData:
    """Holds a language's spell-out rules and names. `words` are its entry in words.yaml."""

    def __init__(self, locale: Locale, speller: RbnfEngine, words: dict[str, Any]) -> None:
        self._locale, self._speller, self.words = locale, speller, words
        self.decimal_mark = numbers.get_decimal_symbol(locale)
        self.spell = lru_cache(4096)(self._spell)

    def _spell(self, number: int, form: str = "numbering") -> str:
        """Returns a whole number in words, by the rule set `form` if the language has it."""
        for name in (form, "numbering", "cardinal", "cardinal-masculine"):
            with suppress(RbnfError):
                words = self._speller.format_number(number, ruleset_names=[f"spellout-{name}"]).text
                if words and not re.search(r"\d", words):
                    return " ".join(words.replace("\u200b", "").replace(",", "").split())
        return self.digits(str(number)) if number > 9 else str(number)

    def digits(self, digits: str) -> str:
        return " ".join(self.spell(int(digit)) for digit in digits)

    @cached_property
    def point(self) -> str:
        """Returns the word for the decimal mark, which the rules hold only as a part of a whole number."""
        found = [re.fullmatch(r"\{0\}(.+)\{0\}", pattern) for pattern in self._patterns("7.7")]
        return str(self.words.get("point") or next((each[1].strip() for each in found if each), ","))

    @cached_property
    def minus(self) -> str:
        """Returns the pattern for a negative number."""
        return next(iter(self._patterns("-7")), "- {0}")

    def _patterns(self, number: str) -> list[str]:
        """Spells a number by each of the language's rule sets, with `{0}` for the word for 7."""
        with suppress(RbnfError):
            spelt = self._speller.format_number(number).text_by_ruleset.values()
            patterns = [words.replace("\u200b", "").replace(self.spell(7), "{0}") for words in spelt]
            return [pattern for pattern in patterns if "{0}" in pattern and pattern != "{0}"]
        return []

    @cached_property
    def units(self) -> dict[str, str]:
        """Maps each symbol to its unit. The language's own are taken from how it writes 5 of each."""
        own = {}
        for unit in [*UNITS.values(), "duration-second"]:
            symbol = units.format_unit(5, unit, "short", locale=self._locale).removeprefix("5").strip()
            if not re.search(r"[\d\s]", symbol) and not (symbol.isascii() and len(symbol) < 2):
                own[symbol.removesuffix(".")] = unit
        return own | {symbol: UNITS[same] for symbol, same in self.words.get("units", {}).items()} | UNITS

    def unit_pattern(self, symbol: str, amount: Decimal) -> str:
        """Returns the unit's name in the form that this amount takes, with `{0}` for the amount."""
        if symbol == "%" and "percent" in self.words:
            return str(self.words["percent"])
        named = units.format_unit(amount, self.units[symbol], "long", format="0", locale=self._locale)
        pattern = re.sub(r"\s*\d+\s*", " {0} ", named, count=1).strip()
        return pattern.replace("/", f" {self.words.get('per', '')} ")

    @cached_property
    def currencies(self) -> dict[str, str]:
        """Maps each symbol to its currency's code. The language's main country adds its own."""
        territory = get_global("likely_subtags").get(self._locale.language, "").rpartition("_")[2]
        codes = [*CURRENCIES.values(), *numbers.get_territory_currencies(territory)]
        own = {numbers.get_currency_symbol(code, self._locale): code for code in codes[len(CURRENCIES) :]}
        return {code: code for code in codes} | CURRENCIES | own | dict.fromkeys(self._currency_words, "")

    def currency_name(self, symbol: str, amount: Decimal) -> str:
        own = self._currency_words.get(symbol)
        return own or numbers.get_currency_name(self.currencies[symbol], amount, self._locale)

    @property
    def _currency_words(self) -> dict[str, str]:
        return dict(self.words.get("currencies", {}))

    @cached_property
    def scales(self) -> list[str]:
        """Lists the words such as "million", which come between an amount and its currency."""
        forms = self._locale.compact_decimal_formats["long"].values()
        return sorted({each.pattern.strip("0 \xa0") for form in forms for each in form.values()} - {""})

    @cached_property
    def months(self) -> dict[int, str]:
        return dict(dates.get_month_names("wide", "format", self._locale))

    @cached_property
    def date_order(self) -> str:
        """Returns `dMy`, `Mdy` or `yMd`, for a date in digits."""
        return "".join(dict.fromkeys(re.findall("[dMy]", self._locale.date_formats["short"].pattern)))

    @cached_property
    def date_pattern(self) -> str:
        """Returns a date's words around `{day}`, `{month}` and `{year}`, without abbreviations."""
        if "date" in self.words:
            return str(self.words["date"])
        long = self._locale.date_formats["long"].pattern
        fields = {"d": "{day}", "M": "{month}" if "MMM" in long else "{month_number}", "y": "{year}"}
        parts = [
            (fields.get(value[0], "") if kind == "field" else re.sub(r"\w*\.|,", "", str(value)))
            for kind, value in dates.tokenize_pattern(long)
        ]
        return " ".join("".join(parts).split())

    @cached_property
    def day_form(self) -> str:
        """Names the rules for the day of a date. A language that writes a stop after it says an ordinal."""
        is_ordinal = "d." in self._locale.date_formats["long"].pattern
        ordinal = "ordinal" if "spellout-ordinal" in self._speller.rulesets else "ordinal-masculine"
        return str(self.words.get("day", ordinal if is_ordinal else "numbering"))


@cache
def locale_data(language: str) -> LocaleData | None:
    """Returns None for a language that has no spell-out rules."""
    code, locale = ALIASES.get(language, language), _locale(language)
    if not locale or code not in RbnfEngine.get_supported_languages():
        return None
    return LocaleData(locale, RbnfEngine.for_language(code), _words().get(language, {}))


def has_locale(language: str) -> bool:
    return _locale(language) is not None


def sample_date(language: str) -> str:
    """Returns a date as the language writes it in full, or nothing if locale data lacks the language."""
    locale = _locale(language)
    return dates.format_date(SAMPLE_DAY, "full", locale) if locale else ""


def _locale(language: str) -> Locale | None:
    with suppress(UnknownLocaleError, ValueError):
        return Locale(ALIASES.get(language, language)) if re.fullmatch("[a-z]{2,3}", language) else None
    return None


@cache
def _words() -> dict[str, Any]:
    return dict(yaml.load(Path(__file__).with_name("words.yaml").read_bytes(), Loader=yaml.BaseLoader))
