"""Dates, times, ranges, fractions and codes. Whatever digits they leave are read as quantities.

A grammar gets one short expression at a time, and only the kinds that it reads well. Given whole sentences,
the grammars take "No." for "number", drop the "one" of 1,299, and fail on a line feed.
"""

import re
from collections.abc import Callable
from datetime import date

from babel.dates import format_date

from .abbreviations import dot_if_last
from .languages import HAN
from .quantities import CURRENCY, UNIT_OR_SIGN, read_digits, read_quantities, set_apart, spell
from .traced import Rule, TracedText, rules
from .wording import Wording

Grammar = Callable[[str], str | None]  # None where it has no reading.

# A number, its currency sign, and the word that it counts.
NUMBER_PHRASE = re.compile(
    r"(?:[$€£¥] ?)?\d(?:[-–~.,:/$€£¥%]{0,3}\d){0,30}%?(?: ?(?:[A-Za-zÀ-ÿ\u0621-\u064a]{1,30}|[^\W\d]))?"
)
START = r"(?<![\dA-Za-z$€£¥₹])(?<!\d[.,:/])"
END = r"(?!\d|[.,:/]\d)"
CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d"
FRACTION = r"(?!(?P<same>\d\d?)/(?P=same)(?!\d))[1-9]\d?/(?:[1-9]\d?|100)"
TILDE = r"(?<=[\d%CF日月年点号时時天分]) ?~ ?"
YEAR = r"(?:1[1-9]|20)\d\d"
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTH = "|".join([*MONTHS, *(rf"{month[:3]}\b\.?" for month in MONTHS if month != "May"), r"Sept\b\.?"])
DAY = r"(0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th)?"
BEFORE_YEAR = re.compile(rf"(?i)\b(?:in|since|by|from|until|of|year|the|{MONTH}) $")
PLURAL = re.compile(r" (?!(?:was|is|has|as|its|his|this|plus|sees)\b)(?:[a-z]+s|people|men|women|feet)\b")
CODE_CUE = "|".join(
    f"(?<={word}{link})"
    for word in ("拨打", "致电", "电话", "热线", "[证号编密]码", "[编间单]号")
    for link in ("", "[:是为]")
)
DECADE_CUE = "|".join(rf"(?<=\b{word} )" for word in ("the", "his", "her", "my", "their", "early", "late"))
DOTTED_THOUSANDS = r"\d{1,3}(?:\.\d{3}){1,4}(?!\.?\d)"
TELEPHONE = "|".join(
    [
        r"(?<![\w+])\+\d{1,3}(?:[ -]?\(\d{1,4}\))?(?:[ -]?\d){7,14}(?!\d)",  # +44 20 7946 0958
        r"[(（]\d{2,4}[)）] ?\d{3,4}[ -]?\d{4}(?!\d)",  # (555) 555-0100
        rf"{START}(?:\d++(?:-\d++){{2,}}|0\d{{1,3}}-\d{{4,8}}){END}",  # 1-800-555-0100, 010-55550100
        rf"{START}\d{{3}}-(?![1-9]\d00)\d{{4}}{END}",  # 555-0100, but not the range 250-1000
        rf"{START}(?:\d{{3,4}}(?: \d{{4}}){{2,3}}|\d{{3}} \d{{3}} \d{{4}}){END}",  # 138 1234 5678
    ]
)
RANGE = rf"(?:(?<=[\d%])(?:[-–—]| [-–] )|(?<=\d[日月年点号時])[-–—]|{TILDE})(?=-?(?:{CURRENCY})?\d)"
CLOCK_RATIO_OR_FRACTION = rf"{START}(?:{CLOCK}(?::[0-5]\d)?|\d{{1,3}}:\d{{1,3}}|{FRACTION}){END}"
HOUR = r"(?:1[0-2]|0?[1-9])(?::[0-5]\d)?"


class NumberReader:
    def __init__(self, wording: Wording, grammar: Grammar) -> None:
        self._wording = wording
        self._language = wording.language
        self._grammar = grammar

    def read(self, text: TracedText) -> TracedText:
        if re.search(r"\d", text.text):
            own_rules = {
                "en": self._english,
                "zh": self._chinese,
                "ja": self._japanese,
                "es": self._spanish,
                "ar": self._arabic,
            }[self._language]
            text = text.bind(NUMBER_PHRASE).apply(self._shapes()).apply(own_rules())
            text = text.replace(re.compile(r"(?<=\d)/(?=\d)"), self._wording.apart("over"))
        return read_quantities(text, self._wording)

    def _shapes(self) -> list[Rule]:
        """What the marks between digits mean. In this order, as a hyphen may be any of them."""
        word = self._wording.apart
        return rules(
            (rf"{START}(?P<year>[12]\d{{3}})([-/.])(?P<a>\d\d?)\2(?P<b>\d\d?){END}(?:T(?=\d))?", self._date),
            (rf"{START}(?P<a>\d\d?)([-/.])(?P<b>\d\d?)\2(?P<year>[12]\d{{3}}){END}", self._date),
            (rf"(?:{START}(?!{DOTTED_THOUSANDS})|(?<=[A-Za-z]))\d++(?:\.\d++){{2,}}", self._dotted),
            (TELEPHONE, self._code),
            (rf"{START}[1-9]\d{{0,2}}(?: \d{{3}}){{0,3}} 000{END}", lambda match: match[0].replace(" ", ",")),
            (r"(?<=\d) ?[-−] ?(?=[\d.]{1,20} ?[=+×÷])|(?<=\d) ?− ?(?=\d)", word("minus")),
            (r"(?<=\d) ?x ?(?=\d)(?<!\b0x)", word("×")),
            (RANGE, word("to")),
            (rf"~(?=(?:{CURRENCY})?\d)", word("about")),
            (r"#(?=\d)", word("number")),
        )

    def _english(self) -> list[Rule]:
        return rules(
            (r"(?<=\d) ?¢", " cents"),
            (r"\b24/7\b", "twenty-four seven"),
            (r"(?i)(?<=call )911\b|(?<=dial )911\b", self._code),
            (r"""\b(\d)['’] ?(\d\d?)["”]""", r"\1 ft \2"),
            (r"(?<=\d:\d\d):00(?!\d)", ""),
            (r"(?i)(?<=\d)\.(?=[0-5]\d ?[ap] ?m\b)", ":"),  # 12.30pm
            (rf"{START}({HOUR}) ?([AaPp])(?:\.[Mm]\b\.?|[Mm]\b| M\b)", self._time_of_day),
            (rf"{START}{CLOCK}(?::[0-5]\d)?{END}", self._by_grammar),
            (rf"\b({MONTH}) {DAY}\b{END}(?!{UNIT_OR_SIGN})", _month_first),
            (rf"(\b[Tt]he )?{START}{DAY} (?:of )?({MONTH})(?!\w)", _day_first),
            (rf"{START}(?:1[1-9]|20)\d0['’]?s\b|(?:['’]|{DECADE_CUE})[1-9]0s\b", self._decade),
            (rf"{START}([1-9]\d{{0,2}}(?:,\d{{3}}){{0,3}}|\d{{1,9}})(?:st|nd|rd|th)\b", _ordinal),
            (rf"{START}(?:[1-9]\d?  ?)?{FRACTION}{END}|{START}\d\d?:\d\d?{END}", self._by_grammar),
            (rf"{START}{YEAR}{END}(?!{UNIT_OR_SIGN})", self._year),
        )

    def _chinese(self) -> list[Rule]:
        return rules(
            (rf"(?<={HAN.pattern}) (?=\d)|(?<=[\d%]) (?={HAN.pattern})", ""),
            (r"(?<![\d.])(\d{1,9}(?:\.\d{1,9})?)(?=到[\d.]{1,20}%)", r"\1%"),  # 百分之三到百分之五
            (CLOCK_RATIO_OR_FRACTION, self._by_grammar),
            (rf"{START}(?:1\d|20)\d\d(?=(?:到\d{{4}})?[学财]?年)", self._digits),
            (r"(?<=[年月])0(?=[1-9][月日号])", ""),
            (r"(?<=\d元)/", "每"),
            (rf"{START}1[3-9]\d{{9}}{END}(?![元人个])", self._code),  # A mobile number.
            (rf"(?:{CODE_CUE})\d{{3,12}}{END}(?![次个分元])", self._code),
            # Whether 2 is 两 or 二 depends on the next word. The grammar knows most of them.
            (rf"{START}(?<![第月期周])2(?=[点倍]|次(?!方)|小时|年(?!级))", "两"),
            (rf"{START}(?<![第月期周-])2(?![日到加减乘除等分])[\u4e00-\u9fff]{{1,2}}", self._by_grammar),
        )

    def _japanese(self) -> list[Rule]:
        return rules((r"(?<=[年月])0(?=[1-9][月日])", ""), (CLOCK_RATIO_OR_FRACTION, self._by_grammar))

    def _spanish(self) -> list[Rule]:
        return rules(
            (rf"(?<=\d:\d\d) ?h\b|{START}0(?=\d:\d\d)", ""),
            (rf"{START}(?:{CLOCK}|(?:[1-9]\d?  ?)?{FRACTION}){END}", self._by_grammar),
            (rf"{START}([1-9]\d{{0,2}})\.?(º(?!C)|ª|er\b)", _spanish_ordinal),
            (r"(?<=\d):00(?![\d:])", " en punto"),
            (r"(?<=\d):0?(?=\d)", " y "),
        )

    def _arabic(self) -> list[Rule]:
        well_read = rf"{FRACTION}|[1-9]\d{{0,2}}|20\d\d"  # The grammar gets 1100 wrong, and stops at 9999.
        return rules(
            (r"(?<=\d):00(?![\d:])", ""),
            (r"(?<=\d):0?(?=\d)", " و "),
            (rf"{START}(?<!-)(?:{well_read}){END}(?!{UNIT_OR_SIGN}| \d{{3}})", self._by_grammar),
        )

    def _by_grammar(self, match: re.Match[str]) -> str:
        words = self._grammar(" ".join(match[0].split()))
        return set_apart(match, words, self._wording) if words else match[0]

    def _date(self, match: re.Match[str]) -> str:
        """Written out as the language does it, still with digits."""
        first, second = int(match["a"]), int(match["b"])
        day_first = match.start("year") > match.start() and (self._language in ("es", "ar") or first > 12)
        month, day = (second, first) if day_first else (first, second)
        try:
            written = format_date(date(int(match["year"]), month, day), "long", self._language)
        except ValueError:
            return match[0]
        return set_apart(match, written, self._wording)

    def _digits(self, match: re.Match[str]) -> str:
        return read_digits(match[0], self._wording)

    def _code(self, match: re.Match[str]) -> str:
        """A telephone or serial number: digit by digit, with a pause between the groups."""
        words = ", ".join(read_digits(group, self._wording) for group in re.findall(r"\d+", match[0]))
        if self._language == "zh":
            words = words.replace("一", "幺")
        plus = self._wording.apart("+") if match[0].startswith("+") else ""
        return set_apart(match, plus + words, self._wording)

    def _dotted(self, match: re.Match[str]) -> str:
        """A version or a network address."""
        parts = [
            spell(int(part), self._language)
            if re.fullmatch(r"[1-9]\d", part)
            else read_digits(part, self._wording)
            for part in match[0].split(".")
        ]
        return set_apart(match, self._wording.apart(".").join(parts), self._wording)

    def _time_of_day(self, match: re.Match[str]) -> str:
        clock = match[1].removesuffix(":00").removeprefix("0")
        return f"{clock} {match[2].upper()} M{dot_if_last(match)}"

    def _decade(self, match: re.Match[str]) -> str:
        digits = match[0].strip("'’s")
        words = self._grammar(digits) or spell(int(digits), "en")
        return words.removesuffix("y") + "ies" if words.endswith("y") else words + "s"

    def _year(self, match: re.Match[str]) -> str:
        """A count, as in "1500 boxes", is left to be read as one."""
        after_cue = BEFORE_YEAR.search(match.string, max(0, match.start() - 12), match.start())
        return (
            match[0] if PLURAL.match(match.string, match.end()) and not after_cue else self._by_grammar(match)
        )


def _month(short: str) -> str:
    return next(month for month in MONTHS if month.startswith(short[:3]))


def _month_first(match: re.Match[str]) -> str:
    return f"{_month(match[1])} {spell(int(match[2]), 'en', 'ordinal')}"


def _day_first(match: re.Match[str]) -> str:
    day = spell(int(match[2]), "en", "ordinal")
    return f"{match[1] or 'the '}{day} of {_month(match[3])}{dot_if_last(match)}"


def _ordinal(match: re.Match[str]) -> str:
    return spell(int(match[1].replace(",", "")), "en", "ordinal")


def _spanish_ordinal(match: re.Match[str]) -> str:
    form = {"º": "masculine", "ª": "feminine", "er": "masculine-adjective"}[match[2]]
    return spell(int(match[1]), "es", f"ordinal-{form}")
