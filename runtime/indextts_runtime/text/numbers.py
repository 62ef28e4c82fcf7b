"""Reads dates, times, ranges, fractions and serial numbers. The digits that are left are read as quantities.

A grammar gets one short expression at a time, and only the kinds that it reads well. Given whole sentences,
the grammars take "No." for "number", drop the "one" of 1,299, and fail on a line feed.
"""

import re
from collections.abc import Callable
from datetime import date

from babel.dates import format_date

from . import number_patterns as patterns
from .abbreviations import dot_if_last
from .languages import HAN
from .number_patterns import CLOCK, END, FRACTION, MIXED_FRACTION, START
from .quantities import read_digits, read_quantities, set_apart, spell
from .traced import Rule, TracedText, rules
from .units import UNIT_OR_SIGN
from .wording import Wording

Grammar = Callable[[str], str | None]  # It returns an expression in words, or None if it cannot read it.


class NumberReader:
    """Rewrites the numbers of one language as words, by shared rules and then by the language's own."""

    def __init__(self, wording: Wording, grammar: Grammar) -> None:
        self._wording = wording
        self._language = wording.language
        self._grammar = grammar

    def read(self, text: TracedText) -> TracedText:
        if re.search(r"\d", text.text):
            language_rules = {
                "en": self._english_rules,
                "zh": self._chinese_rules,
                "ja": self._japanese_rules,
                "es": self._spanish_rules,
                "ar": self._arabic_rules,
            }[self._language]
            # A number and what it counts become one expression, so that no segment ends between them.
            text = text.merge_origins(patterns.NUMBER_PHRASE)
            text = text.apply(self._shared_rules()).apply(language_rules())
            text = text.replace(re.compile(r"(?<=\d)/(?=\d)"), self._wording.spaced("over"))
        return read_quantities(text, self._wording)

    def _shared_rules(self) -> list[Rule]:
        """Returns the rules for marks between digits. The order matters, as a hyphen could match several."""
        word = self._wording.spaced
        return rules(
            (patterns.DATE_YEAR_FIRST, self._date),
            (patterns.DATE_YEAR_LAST, self._date),
            (patterns.DOTTED_NUMBER, self._dotted_number),
            (patterns.TELEPHONE, self._serial_number),
            (patterns.SPACED_THOUSANDS, lambda match: match[0].replace(" ", ",")),
            (patterns.MINUS, word("minus")),
            (patterns.TIMES, word("×")),
            (patterns.RANGE, word("to")),
            (patterns.ABOUT, word("about")),
            (r"#(?=\d)", word("number")),
        )

    def _english_rules(self) -> list[Rule]:
        return rules(
            (r"(?<=\d) ?¢", " cents"),
            (r"\b24/7\b", "twenty-four seven"),
            (r"(?i)(?<=call )911\b|(?<=dial )911\b", self._serial_number),
            (r"""\b(\d)['’] ?(\d\d?)["”]""", r"\1 ft \2"),  # 5'11"
            (r"(?<=\d:\d\d):00(?!\d)", ""),  # 18:30:00
            (r"(?i)(?<=\d)\.(?=[0-5]\d ?[ap] ?m\b)", ":"),  # 12.30pm
            (patterns.TIME_OF_DAY, _time_of_day),
            (rf"{START}{CLOCK}(?::[0-5]\d)?{END}", self._by_grammar),  # 18:30 or 18:30:15
            (patterns.MONTH_FIRST, _month_first),
            (patterns.DAY_FIRST, _day_first),
            (patterns.DECADE, self._decade),
            (patterns.ORDINAL, _ordinal),
            (patterns.FRACTION_OR_RATIO, self._by_grammar),
            (patterns.YEAR, self._year),
        )

    def _chinese_rules(self) -> list[Rule]:
        return rules(
            # Spaces between digits and Han characters would hide them from the rules below.
            (rf"(?<={HAN.pattern}) (?=\d)|(?<=[\d%]) (?={HAN.pattern})", ""),
            # Both ends of a range are percentages, as in 百分之三到百分之五.
            (r"(?<![\d.])(\d{1,9}(?:\.\d{1,9})?)(?=到[\d.]{1,20}%)", r"\1%"),
            (patterns.CLOCK_RATIO_OR_FRACTION, self._by_grammar),
            # A year is read digit by digit, and a month or a day loses its leading zero.
            (rf"{START}(?:1\d|20)\d\d(?=(?:到\d{{4}})?[学财]?年)", self._digits),
            (r"(?<=[年月])0(?=[1-9][月日号])", ""),
            (r"(?<=\d元)/", "每"),  # 5元/斤
            # A mobile number, or a number after a cue, is read digit by digit unless it counts something.
            (rf"{START}1[3-9]\d{{9}}{END}(?![元人个])", self._serial_number),
            (rf"(?:{patterns.AFTER_SERIAL_CUE})\d{{3,12}}{END}(?![次个分元])", self._serial_number),
            # Whether 2 is 两 or 二 depends on the next word. The grammar knows most of them.
            (rf"{START}(?<![第月期周])2(?=[点倍]|次(?!方)|小时|年(?!级))", "两"),
            (rf"{START}(?<![第月期周-])2(?![日到加减乘除等分])[\u4e00-\u9fff]{{1,2}}", self._by_grammar),
        )

    def _japanese_rules(self) -> list[Rule]:
        return rules(
            (r"(?<=[年月])0(?=[1-9][月日])", ""),  # A month or a day loses its leading zero.
            (patterns.CLOCK_RATIO_OR_FRACTION, self._by_grammar),
        )

    def _spanish_rules(self) -> list[Rule]:
        return rules(
            (rf"(?<=\d:\d\d) ?h\b|{START}0(?=\d:\d\d)", ""),  # 09:30 h becomes 9:30.
            (rf"{START}(?:{CLOCK}|{MIXED_FRACTION}){END}", self._by_grammar),
            (rf"{START}([1-9]\d{{0,2}})\.?(º(?!C)|ª|er\b)", _spanish_ordinal),  # 1.º, 2ª or 3er
            # These two read a time that the grammar has not.
            (r"(?<=\d):00(?![\d:])", " en punto"),
            (r"(?<=\d):0?(?=\d)", " y "),
        )

    def _arabic_rules(self) -> list[Rule]:
        well_read = rf"{FRACTION}|[1-9]\d{{0,2}}|20\d\d"  # The grammar gets 1100 wrong, and stops at 9999.
        return rules(
            # A time is read as its hour, "and", and its minutes.
            (r"(?<=\d):00(?![\d:])", ""),
            (r"(?<=\d):0?(?=\d)", " و "),
            # The grammar gets only a bare number, with no sign, unit or further group of digits.
            (rf"{START}(?<!-)(?:{well_read}){END}(?!{UNIT_OR_SIGN}| \d{{3}})", self._by_grammar),
        )

    def _by_grammar(self, match: re.Match[str]) -> str:
        words = self._grammar(" ".join(match[0].split()))
        return set_apart(match, words, self._wording) if words else match[0]

    def _date(self, match: re.Match[str]) -> str:
        """Writes a date in the language's long form, whose digits later rules read."""
        first, second = int(match["first"]), int(match["second"])
        year_is_last = match.start("year") > match.start()
        day_first = year_is_last and (self._language in ("es", "ar") or first > 12)
        month, day = (second, first) if day_first else (first, second)
        try:
            written = format_date(date(int(match["year"]), month, day), "long", self._language)
        except ValueError:
            return match[0]
        return set_apart(match, written, self._wording)

    def _digits(self, match: re.Match[str]) -> str:
        return read_digits(match[0], self._wording)

    def _serial_number(self, match: re.Match[str]) -> str:
        """Reads a telephone or serial number digit by digit, with a pause between the groups."""
        words = ", ".join(read_digits(group, self._wording) for group in re.findall(r"\d+", match[0]))
        if self._language == "zh":
            words = words.replace("一", "幺")
        plus = self._wording.spaced("+") if match[0].startswith("+") else ""
        return set_apart(match, plus + words, self._wording)

    def _dotted_number(self, match: re.Match[str]) -> str:
        """Reads a version or a network address. Only a part from 10 to 99 is read as a number."""
        parts = []
        for part in match[0].split("."):
            if re.fullmatch(r"[1-9]\d", part):
                parts.append(spell(int(part), self._language))
            else:
                parts.append(read_digits(part, self._wording))
        return set_apart(match, self._wording.spaced(".").join(parts), self._wording)

    def _decade(self, match: re.Match[str]) -> str:
        digits = match[0].strip("'’s")
        words = self._grammar(digits) or spell(int(digits), "en")
        return words.removesuffix("y") + "ies" if words.endswith("y") else words + "s"

    def _year(self, match: re.Match[str]) -> str:
        """Reads a year, but leaves a count, as in "1500 boxes", to be read as a quantity."""
        after_cue = patterns.BEFORE_YEAR.search(match.string, max(0, match.start() - 12), match.start())
        if patterns.PLURAL_NOUN.match(match.string, match.end()) and not after_cue:
            return match[0]
        return self._by_grammar(match)


def _time_of_day(match: re.Match[str]) -> str:
    time = match["time"].removesuffix(":00").removeprefix("0")
    return f"{time} {match['half'].upper()} M{dot_if_last(match)}"


def _full_month(name: str) -> str:
    return next(month for month in patterns.MONTHS if month.startswith(name[:3]))


def _month_first(match: re.Match[str]) -> str:
    day = spell(int(match["day"]), "en", "ordinal")
    return f"{_full_month(match['month'])} {day}"


def _day_first(match: re.Match[str]) -> str:
    article = match["article"] or "the "
    day = spell(int(match["day"]), "en", "ordinal")
    return f"{article}{day} of {_full_month(match['month'])}{dot_if_last(match)}"


def _ordinal(match: re.Match[str]) -> str:
    return spell(int(match[1].replace(",", "")), "en", "ordinal")


def _spanish_ordinal(match: re.Match[str]) -> str:
    form = {"º": "masculine", "ª": "feminine", "er": "masculine-adjective"}[match[2]]
    return spell(int(match[1]), "es", f"ordinal-{form}")
