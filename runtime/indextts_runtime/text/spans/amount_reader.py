"""Puts an amount into words, from the groups of its form in `amounts.py`."""

import re

from .arabic import count_noun, count_scale
from .number_words import MAX_DIGITS, read_digits, read_number, spell, split_number
from .span import Span
from .units import PLURAL, currency_code, currency_name, for_count, unit_template

# Without separators, a unit or a cue, a longer number is a serial number.
MAX_BARE_DIGITS = {"en": 7, "es": 7, "ar": 7, "zh": 12, "ja": 12}
NO_UNIT = "{}"
# The grammar knows whether 2 is 两 or 二 before most words. These are the ones that it gets wrong.
ALWAYS_LIANG = r"[点倍]|分(?!之)|次(?!方)|小时|年(?!级)|[-~到至]\d(?![\d.]| ?[月日号楼层级])"
NEVER_LIANG = "[日到加减乘除等分]|世纪|代(?!人)"


class AmountReader:
    def __init__(self, span: Span) -> None:
        self._span, self._lexicon = span, span.lexicon
        self._whole, self._decimals = split_number(span["number"], span.lexicon)
        self._unit = span["unit"] or span["cued_unit"]
        self._currency = span["code"] or span["before"] or span["after"]
        self._cent_names = span.lexicon.table("cents").get(currency_code(self._currency, span.lexicon))
        scales = span.lexicon.table("scales") | span.lexicon.table("scale_letters")
        self._scale = scales.get(span["scale"] or span["letter"], "")
        if (span["number"], self._scale) == ("1", "millones"):
            self._scale = "millón"

    def read(self) -> str:
        span, lexicon = self._span, self._lexicon
        cents = self._take_cents()
        is_exact = not (self._decimals or self._scale or span["low"] or len(self._whole) > MAX_DIGITS)
        count = int(self._whole or 0) if is_exact else PLURAL
        template = self._template(1 if self._is_adjective() and not cents else count)
        words = lexicon.join(self._number(template), self._scale)
        if span.language == "ar" and not self._decimals and 0 < len(self._whole) <= MAX_DIGITS:
            words, template = self._in_agreement(words, template)
        if span["low"]:
            low = "两" if (span.language, span["low"]) == ("zh", "2") else read_number(span["low"], lexicon)
            words = lexicon.join(low, lexicon["to"], words)

        is_negative = bool(span["minus"] or span["debt"])
        sign_is_inside = bool(self._unit) and "{}" in template  # An example is 摂氏マイナス五度.
        if is_negative and sign_is_inside:
            words = lexicon["-{}"].format(words)
        words = template.format(words)
        if cents:
            words = self._with_cents(words, count, cents)
        if span["per"]:
            per_count = span["per_count"].strip()
            name = unit_template(span["per_unit"], PLURAL if per_count else 1, lexicon, is_rate=True)
            words = lexicon.join(words, lexicon["per"], name.format(read_number(per_count, lexicon)).strip())
        return lexicon["-{}"].format(words) if is_negative and not sign_is_inside else words

    def _in_agreement(self, words: str, template: str) -> tuple[str, str]:
        """Returns the words and template of an Arabic amount. It counts its scale, or else its unit."""
        number = int(self._whole)
        if number and self._scale:
            return count_scale(number, self._scale, self._lexicon), template
        if number and (self._unit or self._currency):
            return count_noun(number, self._template(PLURAL).format(""), self._lexicon), NO_UNIT
        return words, template

    def _take_cents(self) -> int:
        if self._decimals == ".00" and (self._currency or self._span.precedes_pattern("[元円]")):
            self._decimals = ""
        if not self._cent_names or len(self._decimals) != len(".99") or self._scale or self._span["low"]:
            return 0
        cents, self._decimals = int(self._decimals[1:]), ""
        return cents

    def _is_adjective(self) -> bool:
        """Tells whether the amount describes a noun. English then has no plural: "a five kilometer run"."""
        span = self._span
        if span.language != "en":
            return False
        is_before_a_noun = span.precedes_pattern("[- ][a-z]") and not span.precedes_cue("not_noun")
        is_hyphenated = bool(self._unit) and f"-{self._unit}" in span[0]
        return is_hyphenated or (is_before_a_noun and span.directly_follows_cue("determiner"))

    def _template(self, count: int) -> str:
        """Returns the words for the currency, unit or percent sign, with `{}` where the number goes."""
        span, lexicon = self._span, self._lexicon
        if self._currency:
            # Spanish says "dos millones de euros".
            link = " de " if re.search("ll(ón|ones)$", self._scale) else lexicon.space
            name = currency_name(self._currency, count, lexicon)
            return NO_UNIT if self._is_named_in_words(name) else "{}" + link + name
        if self._unit:
            return unit_template(self._unit, count, lexicon)
        if sign := span["percent"] or span["percent_first"]:
            return lexicon["{}" + sign]
        # Both ends of a Chinese range are percentages, as in 百分之三到百分之五.
        is_low_percentage = span.language == "zh" and span.precedes_pattern(r"[-–~到至][\d.]{1,20}%")
        return lexicon["{}%"] if is_low_percentage else NO_UNIT

    def _is_named_in_words(self, name: str) -> bool:
        """Tells whether the text itself names the currency of its sign, as in `$2 dollars` or `港币$50`."""
        span = self._span
        if span["per"] or (self._cent_names and "." in span["number"]):
            return False
        has_own_dollar = span.directly_follows_cue("dollar") or span.precedes_cue("dollar")
        return span.precedes_pattern(f" ?{re.escape(name)}(?![a-z])") or (
            has_own_dollar and self._currency == "$"
        )

    def _number(self, template: str) -> str:
        span, lexicon = self._span, self._lexicon
        digits = self._whole or ("" if self._decimals else "0")
        if span.language == "zh" and span["number"] == "2" and "分之" not in template:
            is_counted = template != NO_UNIT and not lexicon.is_word(template.format(""), "ordinal_counter")
            return "两" if is_counted or self._scale or (template == NO_UNIT and _is_liang(span)) else "二"
        if digits == span[0] and (words := _read_bare_number(span)):
            return words
        following = "" if span["percent"] else self._scale or template.removeprefix("{}") + span.after
        words = read_number(digits, lexicon, "" if self._decimals else following)
        return lexicon.join(words, read_number(self._decimals, lexicon))

    def _with_cents(self, words: str, count: int, cents: int) -> str:
        """Adds the cents to `words`, which say `count` of the currency. "Zero dollars" is left out."""
        assert self._cent_names
        lexicon, name = self._lexicon, for_count(self._cent_names, cents)
        cent_words = f"{read_number(str(cents), lexicon, name)} {name}"
        if lexicon.code == "ar":
            cent_words = count_noun(cents, name, lexicon)
        if not count:
            return cent_words
        if lexicon.code == "es":
            return f"{words} con {spell(cents, 'es')}"
        return lexicon["mixed fraction"].format(words, cent_words)


def _read_bare_number(span: Span) -> str | None:
    """Returns the words for digits that stand alone, where they are not those of the plain number."""
    digits, language = span[0], span.language
    is_discount = language == "zh" and re.fullmatch("[1-9]{2}", digits) and span.precedes_pattern("折")
    if is_discount or _is_serial_number(span):
        return read_digits(digits, span.lexicon)
    if language == "ar" and re.fullmatch(r"[1-9]\d{0,2}|20\d\d", digits):
        return span.grammar(digits)  # It gets 1100 wrong, and stops at 9999.
    if not span.lexicon.space and re.fullmatch(r"0\d?", digits) and span.precedes_pattern("[月日号时時点]"):
        return spell(int(digits), language) if int(digits) else "零"
    return None


def _is_serial_number(span: Span) -> bool:
    if len(span[0]) <= MAX_BARE_DIGITS[span.language] or span[0].endswith("000"):
        return False
    is_counted = span.precedes_cue("counter") or span.precedes_a_plural
    return not (is_counted or span.follows_cue("amount") or span.is_in_arithmetic)


def _numbers_an_item(span: Span) -> bool:
    """Tells whether a number names an item, as in 表2 or 步骤2, unlike the counts of 发表2篇 and 问题2个."""
    is_figure = span.follows_pattern(r"(?:^|[\W见如在从由和与据])[图表] ?")
    is_counted = span.precedes_pattern("[个张份条项种道次]|小时|分钟")
    return (is_figure or span.directly_follows_cue("item")) and not is_counted


def _is_liang(span: Span) -> bool:
    is_condition = span.is_in_arithmetic and span.precedes_pattern("[时处]")  # 当x=2时
    if is_condition or span["minus"] or span.follows_pattern(r"[第月期周]|/ ?|\D-|第\d+[-~到至]"):
        return False
    if span.precedes_cue("not_counter") or _numbers_an_item(span):
        return False
    if span.precedes_pattern(ALWAYS_LIANG):
        return not (span.is_in_arithmetic and span.after.startswith("-"))
    word = re.match("[\u4e00-\u9fff]{1,2}", span.after)
    if not word or span.precedes_pattern(NEVER_LIANG):
        return False
    if span.precedes_cue("counter") and not span.precedes_cue("ordinal_counter"):
        return True
    return (span.grammar("2" + word[0]) or "").startswith("两")
