"""Replaces a text's dates, times, amounts and numbers with their words."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache

from ..lexicon import any_of
from ..traced import Rule, TracedText
from ..writing import SIGNS
from .data import LocaleData, locale_data

MAX_DIGITS = 15  # A longer number has no name in some language.
CODE_DIGITS = 10  # So many digits with no separator are a telephone number or the like.
LETTER = rf"(?:[^\W\d_]|[{SIGNS}])"
START, END = r"(?<!\d)(?<!\d[.,:/])", r"(?!\d|[.,:/]\d)"
NUMBER = r"(?:[1-9]\d{0,2}(?:[ ]\d{3}){1,4}(?!\d)|\d++)(?:[.,]\d++)*+"
SIGN = r"(?P<sign>(?<![\w)%])(?<![\d%)][ ])[-−])?"
# Groups have three digits, or in India two before the last three.
GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[., ])(?:\d{2,3}(?P=mark))*\d{3}(?!\d|(?P=mark))")
OPERATOR = re.compile(r"(?<=[\w)%]) ?([+×÷=]|(?<=[\d ])\*(?= ?\d)) ?(?=[-\w($€£₹₺])")
# Beside an equals sign, a dash between numbers is a minus.
SUBTRACTION = re.compile(r"(?<=[\d)%]) ?([-−–]) ?(?=[\d(][^=\n.!?]{0,60}=)|(?<=\d) ?(−) ?(?=\d)")
APOSTROPHE = rf"(?P<apostrophe>['’](?={LETTER}))?"
VOWELS = "aeiouıöü"
Read = Callable[[re.Match[str]], str | None]  # None leaves the match to the later rules.


class LocaleReader:
    """Reads one language. Its rules go from the narrow forms to the wide, and the last leaves no digit."""

    def __init__(self, data: LocaleData) -> None:
        self._data, self._words = data, data.words
        words = self._words
        currency, unit = any_of(data.currencies), any_of([*data.currencies, *data.units])
        month, phrase = any_of(data.months.values()), any_of(words.get("phrases", {}))
        day_cue, hour_mark = (any_of(words.get(key, "").split()) for key in ("day_cue", "hour_mark"))
        number = rf"(?P<number>{NUMBER})"
        up_to = rf"[ ]? [-–~] [ ]? (?P<last>{NUMBER})"
        scale = rf"(?: [ ] (?P<scale>{any_of(data.scales)}) (?!{LETTER}) )?"
        forms: dict[str, Read] = {
            rf"{START} (\d{{4}}|\d\d?) (?P<mark>[-./]) (\d\d?) (?P=mark) (\d{{4}}|\d\d?) {END}": self._date,
            rf"(?P<cue>(?i:{day_cue})[ ]) (?P<day>\d\d?) [-/] (?P<month>\d\d?) {END}": self._day_and_month,
            rf"(?<!{LETTER}) (?P<phrase>(?i:{phrase})) {END}": self._phrase,
            rf"{START} (?P<day>\d\d?) \.? [ ] (?P<month>(?i:{month})) (?!{LETTER})": self._named_day,
            rf"""{START} (?P<hour>[01]?\d|2[0-4]) (?: : | {hour_mark} ) (?P<minute>[0-5]\d)
                (?: :(?P<second>[0-5]\d) )? {END} (?P<next>[ ]{LETTER}+)?""": self._clock,
            rf"(?<!\d[-.\ ]) (?: \+\d | {START}0\d ) (?:[-.\ ]?\d){{7,13}} {END}": self._telephone,
            rf"""(?<!{LETTER}) (?<!\d) (?<!\d[ ](?=.[ ]\d)) {SIGN} (?P<unit>{currency}|%) [ ]? {number}
                (?:{up_to})? {scale}""": self._amount,
            rf"""{START} {SIGN} {number} (?:{up_to})? {scale} [ ]? (?P<unit>{unit}) (?!{LETTER}|\d)
                (?: \. (?=[ ][a-zà-ÿа-я]) )?""": self._amount,
            rf"""{START} (?P<number>\d{{1,3}}) (?P<suffix>{any_of(words.get("ordinals", {}))}) (?!\w)
                (?= (?P<next>[ ]{LETTER})? )""": self._ordinal,
            rf"{START} (\d{{1,3}}) / (\d{{1,3}}) {END}": self._fraction,
            rf"{START} (?<!\d-) {number} {up_to} (?!-\d)": self._amount,
            rf"{SIGN} {number}": self._amount,
        }
        self._rules: list[Rule] = [
            (re.compile(form + APOSTROPHE, re.VERBOSE), self._in_place(read)) for form, read in forms.items()
        ]

    def read(self, text: TracedText, warnings: list[str]) -> TracedText:
        names = self._words.get("operators", {})

        def operator(found: re.Match[str]) -> str:
            sign = found[0].strip().replace("−", "-").replace("–", "-")
            if sign not in names:
                warnings.append(f"{sign} has no reading in this language; write it as a word")
            return f" {names.get(sign, ',')} "

        return text.replace(SUBTRACTION, operator).replace(OPERATOR, operator).apply(self._rules)

    def _in_place(self, read: Read) -> Callable[[re.Match[str]], str]:
        """Fits a reading between its neighbours. A suffix in another script stays on its number."""

        def rewrite(found: re.Match[str]) -> str:
            if (words := read(found)) is None:
                return found[0]
            before = found.string[max(0, found.start() - 1) : found.start()]
            after = found.string[found.end() : found.end() + 1]
            if found["apostrophe"]:  # It parts a suffix only from digits, as in the Turkish 2024'te.
                stem, space, last = words.rpartition(" ")
                softened = self._words.get("before_vowel", {}) if after in VOWELS else {}
                words = stem + space + softened.get(last, last)
            elif after.isalnum() and after < "\u0250":
                words += " "
            return f" {words}" if re.match(rf"{LETTER}|\d", before) else words

        return rewrite

    def _phrase(self, found: re.Match[str]) -> str:
        return str(self._words["phrases"].get(found["phrase"].lower(), found["phrase"]))

    def _date(self, found: re.Match[str]) -> str | None:
        parts = found[1], found[3], found[4]
        order = "yMd" if len(parts[0]) == 4 else self._data.date_order
        if len(parts[2]) == 4 and order[0] == "y":
            order = "dMy"
        day, month, year = (parts[order.index(field)] for field in "dMy")
        if int(month) > 12 and order[0] != "y":
            day, month = month, day
        is_version = len(year) < 4 and found["mark"] == "." and min(map(len, parts)) < 2
        if len(year) not in (2, 4) or is_version or not (1 <= int(day) <= 31 and 1 <= int(month) <= 12):
            return None
        year_words = self._data.spell(int(year), self._words.get("year", "numbering-year"))
        return self._date_words(self._data.date_pattern, int(day), int(month), year_words)

    def _day_and_month(self, found: re.Match[str]) -> str | None:
        day, month = int(found["day"]), int(found["month"])
        if not (1 <= day <= 31 and 1 <= month <= 12):
            return None
        without_year = re.sub(r" \S+ \{year\}", "", self._data.date_pattern)
        return found["cue"] + self._date_words(without_year, day, month, "")

    def _date_words(self, pattern: str, day: int, month: int, year: str) -> str:
        """The month may be left as digits, for the rules that follow."""
        data = self._data
        return pattern.format(
            day=data.spell(day, data.day_form), month=data.months[month], month_number=month, year=year
        )

    def _named_day(self, found: re.Match[str]) -> str:
        return f"{self._data.spell(int(found['day']), self._data.day_form)} {found['month']}"

    def _clock(self, found: re.Match[str]) -> str:
        hour, minute = int(found["hour"]), found["minute"]
        if minute == "00" and not found["second"]:
            pattern, minutes = self._words.get("full_hour", "{0}"), ""
        elif "clock" in self._words:
            pattern, minutes = self._words["clock"], self._data.spell(int(minute))
        else:
            pattern, minutes = "{0} {1}", self._number(minute)
        seconds = f", {self._data.spell(int(found['second']))}" if found["second"] else ""
        # The word for the hour may have been typed too, as in 10:30 Uhr.
        said = [*pattern.split(), *([self._words.get("hour_word")] if minutes else [])]
        following = "" if not found["next"] or found["next"].strip() in said else found["next"]
        return f"{pattern.format(self._data.spell(hour), minutes)}{seconds}{following}"

    def _telephone(self, found: re.Match[str]) -> str:
        plus = self._words.get("operators", {}).get("+", "") if found[0][0] == "+" else ""
        return f"{plus} {', '.join(map(self._data.digits, re.findall('[0-9]+', found[0])))}".strip()

    def _ordinal(self, found: re.Match[str]) -> str | None:
        if found["suffix"] == "." and not (found["next"] or "").islower():  # The stop may end a sentence.
            return None
        return self._data.spell(int(found["number"]), self._words["ordinals"][found["suffix"]])

    def _fraction(self, found: re.Match[str]) -> str:
        return str(self._words.get("fraction", "{0}, {1}")).format(
            self._number(found[1]), self._number(found[2])
        )

    def _amount(self, found: re.Match[str]) -> str:
        """Reads a number or a range, with its sign, and with its unit or currency."""
        parts = found.groupdict()
        symbol, last, scale = parts.get("unit"), parts.get("last"), parts.get("scale")
        form = "cardinal-masculine" if symbol else "numbering"
        words = self._number(found["number"], form)
        if parts.get("sign"):
            words = self._data.minus.format(words)
        if last:
            words = self._words.get("range", "{0}, {1}").format(words, self._number(last, form))
        words += f" {scale}" if scale else ""
        if not symbol:
            return words
        whole, decimals = self._split(last or found["number"])
        # Only its last digits and its decimals decide the plural.
        amount = Decimal(10**6 if scale else f"{whole[-9:]}.{''.join(decimals)[:9]}")
        if symbol in self._data.currencies:
            return f"{words} {self._data.currency_name(symbol, amount)}"
        return self._data.unit_pattern(symbol, amount).format(words)

    def _number(self, number: str, form: str = "numbering") -> str:
        whole, decimals = self._split(number)
        is_code = len(whole) >= CODE_DIGITS and number == whole and form == "numbering"
        has_name = len(whole) <= MAX_DIGITS and whole[0] != "0" and not is_code
        words = self._data.spell(int(whole), form) if has_name else self._data.digits(whole)
        if len(decimals) > 1:  # This is a list such as 1,2,3, or a version.
            separator = ", " if "," in number else f" {self._data.point} "
            return separator.join([words, *map(self._number, decimals)])
        return f"{words} {self._data.point} {self._data.digits(decimals[0])}" if decimals else words

    def _split(self, number: str) -> tuple[str, list[str]]:
        """Returns the digits of the whole part, and those after each further mark."""
        grouped = GROUPED.match(number)
        # The language's decimal mark parts thousands only if another mark follows it.
        if grouped and (grouped["mark"] != self._data.decimal_mark or len(re.findall("[.,]", number)) > 1):
            return re.sub(r"\D", "", grouped[0]), re.findall(r"\d+", number[grouped.end() :])
        whole, *rest = re.findall(r"\d+", number)
        return whole, rest


@cache
def locale_reader(language: str) -> LocaleReader | None:
    data = locale_data(language)
    return LocaleReader(data) if data else None
