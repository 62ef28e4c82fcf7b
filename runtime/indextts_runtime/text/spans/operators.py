"""The marks between words and numbers. A slash or an asterisk means what its neighbours make it."""

import unicodedata

from ..languages import HAN
from ..lexicon import LETTER, Lexicon, any_of
from .codes import ModelName
from .number_words import read_number
from .span import Numeric, Span, SpanClass
from .units import unit_template

# An operand is a number, a bracket or a variable.
LEFT_OPERAND = r"(?:[\d)）%π]|(?<![A-Za-z'’])[A-Za-z]|\d[a-z]{2}) ?"
RIGHT_OPERAND = r" ?(?:[-−]?[$€£¥]?\.?\d|[(（√π]|[A-Za-z](?![A-Za-z'’]))"
NUMBER_AHEAD = r" ?[-−+]?(?:[A-Z]{0,2}[$€£¥₹] ?)?\.?\d"
NUMBER_IN_CLAUSE = r"\d[^\d.,;，。]{0,24}"
SUBSTANCE = r"(?<![A-Za-z])\d*(?:[A-Z][a-z]? ?\d{0,2}){1,8}(?![a-z]) ?"
PAUSE = ", "


def is_between_operands(span: Span) -> bool:
    return span.precedes_pattern(RIGHT_OPERAND) and span.follows_pattern(LEFT_OPERAND)


class Slash(SpanClass):
    """A rate, as in requests/minute; a division; or two numbers side by side. Elsewhere it is silent."""

    pattern = "/"

    def fits(self, span: Span) -> bool:
        return bool(self._word(span))

    def read(self, span: Span) -> str:
        return span.lexicon.spaced(self._word(span))

    def _word(self, span: Span) -> str:
        if self._is_rate(span):
            return "per"
        if is_between_operands(span) and (span.is_in_arithmetic or span.follows_pattern(r"=[A-Z]\d+")):
            return "divided"
        # Short pairs, such as and/or and TCP/IP, are said without it.
        is_between_words = span.follows_pattern("[a-z]{5}") and span.precedes_pattern("[a-z]{5}")
        is_after_a_number = span.follows_pattern(r"\d ?") or span.joined_to(Numeric)
        is_between_numbers = is_after_a_number and span.precedes_pattern(RIGHT_OPERAND)
        return "over" if is_between_words or is_between_numbers else ""

    def _is_rate(self, span: Span) -> bool:
        if span.precedes_cue("rate"):
            is_plural_or_money = span.follows_pattern("[s元円次]") and not span.directly_follows_cue("rate")
            if is_plural_or_money or span.follows_pattern(NUMBER_IN_CLAUSE):
                return True
        # After an amount that has a unit or a currency, any word is a rate.
        if not span.previous or not span.joined_to(Numeric, by=f"{HAN.pattern}{{0,2}}"):
            return False
        has_a_unit = not span.follows_pattern(r"\d") or not span.previous[0][0].isdigit()
        # So is a volume or a time, as in 5 mg/5 mL, whereas 5 kg/11 lb says one thing twice.
        has_divisor = span.precedes_pattern(r"[^\W\d]|[\d.]+ ?(?:[mdµμ]?[lL]|h|hrs?|hours|days|mo|months)\b")
        return has_a_unit and has_divisor


class Rate(SpanClass):
    """A unit after a word and a slash, as in 元/kg or people/km²."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"/ (?P<unit> {any_of(lexicon.table('units'))} (?:\^[23])? ) (?![{LETTER}\d])"

    def fits(self, span: Span) -> bool:
        return span.follows_pattern(NUMBER_IN_CLAUSE) and not span.is_in_arithmetic

    def read(self, span: Span) -> str:
        name = unit_template(span["unit"], 1, span.lexicon, is_rate=True).format("").strip()
        return span.lexicon.spaced("per") + name


class Times(SpanClass):
    """3 x 4, 2*3, a screen's 1920x1080, or 4.4x."""

    pattern = r"[x×*·⋅] (?![*A-Za-z]{2}|\*) | (?<=\d) X (?=\d)"

    def fits(self, span: Span) -> bool:
        is_after_a_number = span.joined_to(Numeric, ModelName, by='["”]? ?') or span.follows_pattern(r"\d ?")
        match span[0]:
            case "x" | "X":
                is_suffix = span.follows_pattern(r"\d") and not span.precedes_pattern(r"[A-Za-z^]")
                is_factor = is_suffix and not span.is_in_arithmetic
                return is_after_a_number and (is_factor or span.precedes_pattern(r" ?[$€£¥]?\d"))
            case "·":
                return is_between_operands(span) and span.is_in_arithmetic
            case "*":
                is_spaced = span.follows_pattern(r"\w ") and span.precedes_pattern(r" [\w(]")
                is_between_numbers = is_after_a_number and span.precedes_pattern(r"\d")
                return is_spaced or is_between_numbers or is_between_operands(span)
        return True

    def read(self, span: Span) -> str:
        if span[0] == "x" and not span.precedes_pattern(r" ?[$€£¥]?\d"):
            return span.lexicon["times"]
        is_resolution = span.follows_pattern(r"\d{3} ?") and span.precedes_pattern(r" ?\d{3,4}\b(?![,.]\d)")
        has_length = span.precedes_pattern(
            r" ?[\d.]+(?: ?[x×] ?[\d.]+)? ?-?(?:(?:[cm]m|ft|in|feet|inch\w*|px)\b|['\"])"
        )
        is_calculation = span.precedes_pattern(r".{0,5}\^|.{0,20}=")
        is_size = (is_resolution or has_length or span.is_near_cue("size")) and not is_calculation
        return span.lexicon.spaced("by" if is_size else "×")


class Power(SpanClass):
    """10^2, x^-1 or 2^(n+1)."""

    pattern = r"""
        (?<=[\w)）]) (?: \^ | (?<=\d) \*\* (?=\d) )
        (?: (?P<minus>[-−])? (?P<exponent> \d{1,9}(?:\.\d{1,9})? | [a-z]\b ) | (?=\() )
    """

    def read(self, span: Span) -> str:
        lexicon, exponent = span.lexicon, span["exponent"]
        words = read_number(exponent, lexicon) if exponent[:1].isdigit() else exponent
        return lexicon["^{}"].format(lexicon["-{}"].format(words) if span["minus"] else words)


class Asterisk(SpanClass):
    """Asterisks that are no operator. They mark emphasis or a footnote, and are silent."""

    pattern = r"\*++"

    def read(self, span: Span) -> str:
        return " " if span.follows_pattern("[A-Za-z0-9]") and span.precedes_pattern("[A-Za-z0-9]") else ""


class MenuPath(SpanClass):
    """File > Export > PDF."""

    pattern = r"> (?![=>])"

    def fits(self, span: Span) -> bool:
        word = rf"(?:[{LETTER}]{{2}}|{HAN.pattern}|[ぁ-ー])"
        if not (span.follows_pattern(f'{word}["”」】]? ?') and span.precedes_pattern(f' ?["“「【]?{word}')):
            return False
        continues_a_path = span.joined_to(MenuPath, by="[^>]{1,30}")
        return continues_a_path or span.precedes_pattern(" [A-Z]") or span.is_near_cue("menu")

    def read(self, span: Span) -> str:
        return PAUSE


class Arrow(SpanClass):
    """An arrow shows a reaction or a change, or else is a pause. The brackets of <|end|> are silent."""

    pattern = r"(?P<arrow> [-=]{1,2}> | <-(?!\w) | [←-⇿] ) | <\| | \|> | </(?=\w)"

    def fits(self, span: Span) -> bool:
        return span[0] != "⇒" or not span.is_in_arithmetic

    def read(self, span: Span) -> str:
        if span["arrow"] in ("→", "->"):
            has_sum = "+" in span.before + span.after
            if has_sum and span.follows_pattern(SUBSTANCE) and span.precedes_pattern(f" ?{SUBSTANCE}"):
                return span.lexicon.spaced("yields")
            if span.joined_to(Numeric) and span.precedes_pattern(NUMBER_AHEAD):
                return span.lexicon.spaced("to")
        return PAUSE if span["arrow"] else " "


class Comparison(SpanClass):
    pattern = r"[<>!]= | (?<![<>]) [<>] (?![<>])"

    def fits(self, span: Span) -> bool:
        if len(span[0]) == 2:
            return True
        closes_a_tag = span[0] == ">" and span.follows_pattern("</?[A-Za-z][^<> ]*")
        if closes_a_tag or (span[0] == "<" and span.precedes_pattern("[A-Za-z][^<> ]*>")):
            return False  # It is the bracket of an unknown tag.
        is_spaced = span.follows_pattern(r"[\w)%] ") and span.precedes_pattern(r" [\w(]")
        is_after_a_number = span.follows_pattern(r"\d ?") and span.precedes_pattern(r" ?\w")
        is_beside_a_number = is_after_a_number or span.precedes_pattern(NUMBER_AHEAD)
        return is_spaced or is_beside_a_number or is_between_operands(span)

    def read(self, span: Span) -> str:
        return span.lexicon.spaced({"<=": "≤", ">=": "≥", "!=": "≠"}.get(span[0], span[0]))


class Prefix(SpanClass):
    """The marks of ~7 and #1, and the sharp of C#."""

    pattern = r"""
        (?: ~ | (?<=\b(?:to|of|is|at|in|by)[ ]) ≈ ) (?= [ ]? (?:[A-Z]{0,2}[$€£¥₹])? \d )
        | \# (?=\d) | (?P<sharp> (?<=\b[A-G]) \# )
    """

    def read(self, span: Span) -> str:
        return " sharp " if span["sharp"] else span.lexicon.spaced("number" if span[0] == "#" else "about")


class Factorial(SpanClass):
    pattern = r"(?<=[\dnk)]) ! (?= [ ]? [=×/] (?!=) [ ]? [\d(n] )"

    def fits(self, span: Span) -> bool:
        return not span.precedes_pattern("=") and span.follows_pattern(LEFT_OPERAND)

    def read(self, span: Span) -> str:
        return span.lexicon.spaced("factorial")


class Symbol(SpanClass):
    """A symbol that has one reading wherever it stands, or a Greek letter that stands alone."""

    def form(self, lexicon: Lexicon) -> str:
        words = lexicon.table("words")
        symbols = [key for key in words if len(key) == 1 and not key.isalpha() and key not in "<>="]
        return rf"{any_of(symbols)} | (?<!=) ={{1,3}} (?!=) | (?<![Α-ω]) [Α-Ρ Σ-Ωα-ω] (?<![ ]) (?![Ά-ώ]{{2}})"

    def read(self, span: Span) -> str:
        return read_symbol(span[0][0], span.lexicon)


def read_symbol(symbol: str, lexicon: Lexicon) -> str:
    """Returns a symbol's word with the spaces that it needs, or the symbol itself if it has none."""
    if symbol.lower() in lexicon.table("words"):
        return lexicon.spaced(symbol.lower())
    name = unicodedata.name(symbol, "")
    return f" {name.split()[-1].lower().replace('lamda', 'lambda')} " if name.startswith("GREEK") else symbol
