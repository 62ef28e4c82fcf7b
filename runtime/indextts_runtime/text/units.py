"""Names units and currencies in each language, mostly from Unicode's locale data (CLDR)."""

import re

from babel.numbers import get_currency_name
from babel.units import format_unit

# Each entry is a symbol and then CLDR's name for its unit.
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
# CLDR's names say which country's money it is, which a bare sign does not. These are singular and plural.
EVERYDAY_NAMES = {
    "en": {"$": ("dollar", "dollars"), "£": ("pound", "pounds"), "¥": ("yen", "yen")},
    "es": {"$": ("dólar", "dólares"), "£": ("libra", "libras"), "¥": ("yen", "yenes")},
    "zh": {"¥": ("元", "元"), "CNY": ("元", "元")},
    "ja": {"$": ("ドル", "ドル"), "£": ("ポンド", "ポンド")},
    "ar": {"$": ("دولار", "دولار")},
}
CENTS = {"$": ("cent", "cents"), "€": ("cent", "cents"), "£": ("penny", "pence")}

# These are fragments of patterns, and each means the same inside a verbose pattern.
CURRENCY = "|".join(map(re.escape, CURRENCIES))
UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
WORD_END = "(?![A-Za-zÀ-ÿ\u0621-\u064a])"
UNIT_OR_SIGN = rf"[ ]?(?:[%‰]|(?:{UNIT}|{CURRENCY}){WORD_END})"

LONE_CURRENCY = re.compile("|".join(re.escape(sign) for sign in CURRENCIES if not sign.isalpha()))


def currency_name(sign: str, count: int, language: str) -> str:
    """Returns the name of the currency with this sign, in the form that goes with `count`."""
    if sign in EVERYDAY_NAMES[language]:
        singular, plural = EVERYDAY_NAMES[language][sign]
        return singular if count == 1 else plural
    return get_currency_name(CURRENCIES[sign], count, language)


def unit_template(symbol: str, count: int, language: str) -> str:
    """Returns the words for `count` of a unit, with `{}` where the number goes.

    Arabic has words for one and for two of a unit, so its template may have no place for the number.
    """
    template = re.sub(r"\d+", "{}", format_unit(count, UNITS[symbol], format="0", locale=language))
    return "".join(template.split()) if language == "ja" else " ".join(template.split())
