"""The marks between words and numbers. A slash or an asterisk means what its neighbours make it."""

import re
import unicodedata

from ..languages import HAN
from ..lexicon import LETTER, Lexicon, any_of
from .codes import ModelName
from .number_words import read_digits
from .signs import PAUSE, SYMBOLS
from .span import Numeric, Span, SpanClass
from .tokens import ABSOLUTE, EXPONENT, OPERAND, RELATIONS
from .units import PLURAL, unit_pattern, unit_template

NUMBER_AHEAD = r" ?[-−+]?(?:[A-Z]{0,2}[$€£¥₹] ?)?\.?\d"
NUMBER_IN_CLAUSE = r"\d[^\d.,;，。]{0,24}"
LONE_LETTER = "(?<![A-Za-z])[A-Za-z](?![A-Za-z])"
TAG_NAME = rf"(?:[A-Za-z][^<> ]*|{HAN.pattern}\w*)"
SHORT_RATES = ("m/s", "g/L")  # Most other pairs of letters, such as N/A, are no unit.
SUBSTANCE = r"(?<![A-Za-z])\d*(?:[A-Z][a-z]? ?\d{0,2}){1,8}(?![a-z]) ?"

ION = r"(?<![A-Za-z])(?:[A-Z][a-z]|(?:[A-Z][a-z]?(?: ?\d ?)?){2,5})"
ANION = r"(?<![A-Za-z])(?:[A-Z][a-z]?(?: ?\d ?)?){0,4}(?:OH|Cl|Br|CN|COO|O[34]|NO2|O [34] |NO 2 )"


class Sign(SpanClass):
    """An operator, a bracket or a function's name, whose words the expression around it has decided."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"(?: {any_of([*RELATIONS, '//', *lexicon.table('functions')])} | \S ) [ ]?"

    def fits(self, span: Span) -> bool:
        return span.match.start() in span.expressions.signs

    def read(self, span: Span) -> str:
        return span.expressions.signs[span.match.start()]


class Slash(SpanClass):
    """A rate, as in requests/minute; one measure given twice; or two things side by side."""

    pattern = "/"

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        if self._is_after_a_measure(span) and span.precedes_cue("other_measure"):
            return "," + lexicon.spaced("or")
        if self._is_rate(span):
            return lexicon.spaced("per")
        is_spaced = span.follows_pattern(r"[\w)] ") and span.precedes_pattern(r" [\w(]")
        # Short pairs, such as and/or and TCP/IP, are said without it.
        is_between_words = span.follows_pattern("[a-z]{5}") and span.precedes_pattern("[a-z]{5}")
        starts_a_line = span.precedes_pattern(" [^a-z0-9(]")  # So a verse or a credit is quoted.
        is_leading = span.follows_pattern(r"^|[\s(（“\"']") and span.precedes_pattern(
            "[A-Za-z]"
        )  # GET /items
        is_named = is_leading or is_between_words or self._is_beside_a_number(span)
        if is_named or (is_spaced and not starts_a_line):
            return lexicon.spaced("slash")
        return PAUSE if is_spaced else " "

    def _is_beside_a_number(self, span: Span) -> bool:
        if span.follows_pattern(r"\d ?") or span.joined_to(Numeric):
            return span.precedes_pattern(rf"{NUMBER_AHEAD}| ?{LONE_LETTER}")
        return span.follows_pattern("[A-Za-z]") and span.precedes_pattern(r"\d")

    def _is_after_a_measure(self, span: Span) -> bool:
        if not span.previous or not span.joined_to(Numeric, by=f"{HAN.pattern}{{0,2}}| "):
            return False
        return not span.follows_pattern(r"\d ?") or not span.previous[0][0].isdigit()

    def _is_rate(self, span: Span) -> bool:
        if span.precedes_cue("rate"):
            is_plural_or_money = span.follows_pattern("[s元円次]") and not span.directly_follows_cue("rate")
            if is_plural_or_money or span.follows_pattern(NUMBER_IN_CLAUSE):
                return True
        # After a measure, any word is a rate. So is a volume or a time, as in 5 mg/5 mL.
        has_divisor = span.precedes_pattern(r"[^\W\d]|[\d.]+ ?(?:[mdµμ]?[lL]|h|hrs?|hours|days|mo|months)\b")
        return has_divisor and self._is_after_a_measure(span)


class LoneUnit(SpanClass):
    """A unit with no number directly before it, as in 元/kg, people/km², (g/cm³) or 10^8 m/s."""

    def form(self, lexicon: Lexicon) -> str:
        unit = unit_pattern(lexicon, "units")
        return rf"(?: (?<![/A-Za-z]) (?P<first>{unit}) )? / (?P<per>{unit}) | (?P<only>{unit})"

    def fits(self, span: Span) -> bool:
        if span.joined_to(Power) and span.follows_pattern(r"10\^\S+ ?"):
            return True
        if span["only"]:  # Alone, only a length's power or a rate is surely a unit.
            return bool(re.fullmatch(r"[cdkm]m\^[23]|\w+/.+", span[0]))
        if span["first"]:
            is_rate = len(span[0]) > len("a/b") or span[0] in SHORT_RATES
            return is_rate and not span.precedes_pattern("/")
        return bool(span["per"]) and span.follows_pattern(NUMBER_IN_CLAUSE)

    def read(self, span: Span) -> str:
        lexicon, first = span.lexicon, span["first"] or span["only"]
        if span[0] in lexicon.table("units"):  # m/s^2 has a name of its own.
            return unit_template(span[0], PLURAL, lexicon).format("").strip()
        words = first and unit_template(first, PLURAL, lexicon).format("").strip()
        divisor = span["per"] and unit_template(span["per"], 1, lexicon, is_rate=True).format("").strip()
        return words + lexicon.spaced("per") + divisor if divisor else words


class Times(SpanClass):
    """3 x 4, 2*3, a screen's 1920x1080, or 4.4x. The 2x of algebra keeps its letter."""

    pattern = r"[x×*·⋅] (?![*A-Za-z]{2}|\*) | (?<=\d) X (?=\d) | (?<=\d[ ]) X (?=[ ]\d)"

    def fits(self, span: Span) -> bool:
        match span[0]:
            case "x" | "X":
                is_after_a_number = span.joined_to(Numeric, ModelName, by='["”]? ?')
                return is_after_a_number and (span.precedes_pattern(r" ?[$€£¥]?\d") or self._is_factor(span))
            case "*" | "·":
                is_spaced = (
                    span[0] == "*" and span.follows_pattern(r"\w ") and span.precedes_pattern(r" [\w(]")
                )
                is_factor = span[0] == "*" and span.follows_pattern(r"\d") and span.precedes_pattern("[a-z]")
                is_operator = is_spaced or is_factor
                return is_operator or (span.is_in_arithmetic and span.precedes_pattern(r" ?[$€£¥]?[\w(|]"))
        return True

    def read(self, span: Span) -> str:
        if span[0] == "x" and not span.precedes_pattern(r" ?[$€£¥]?\d"):
            return span.lexicon["times"]
        is_resolution = span.follows_pattern(r"\d{3} ?") and span.precedes_pattern(r" ?\d{3,4}\b(?![,.]\d)")
        has_length = span.precedes_pattern(
            r" ?[\d.]+(?: ?[x×] ?[\d.]+)? ?-?(?:(?:[cm]m|ft|in|feet|inch\w*|px)\b|['\"])"
        )
        is_size = is_resolution or has_length or span.is_near_cue("size")
        return span.lexicon.spaced("by" if is_size and not span.precedes_pattern(r".{0,5}\^") else "×")

    def _is_factor(self, span: Span) -> bool:
        if not span.follows_pattern(r"\d") or span.precedes_pattern("[A-Za-z^]") or span.is_in_arithmetic:
            return False
        has_cue = span.precedes_pattern(r" [a-z]{3,}er\b") or span.is_near_cue("factor")
        return (has_cue or span.follows_pattern(r"\.\d+|\d0")) and not span.is_near_cue("algebra")


class Charge(SpanClass):
    """The charge of an ion, as in OH- or Ca^2+, which is no hyphen and no power."""

    pattern = rf"(?: \^ (?P<count>[1-7]) )? (?P<sign>[-−+]) (?![-+\d>(]|[{LETTER}])"

    def fits(self, span: Span) -> bool:
        if span["count"]:  # In AB^2+ BC^2 another term follows.
            return span.follows_pattern(ION) and not span.precedes_pattern(r" [A-Z\d(]| [a-z]\b")
        # It is a dash before a sentence, and a hyphen in "OH- and SH-rich".
        is_no_sign = span.precedes_pattern(r" [A-Z]|(?:,? \w+-)*,? (?:and|or|to|y|o) \w+-[a-z]")
        return span["sign"] != "+" and span.follows_pattern(ANION) and not is_no_sign

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        sign = lexicon["+"] if span["sign"] == "+" else lexicon["-{}"].format("").strip()
        return lexicon.join(read_digits(span["count"], lexicon), sign)


class Power(SpanClass):
    """x^2, 10^-3, 2**8 or 2^(n+1)."""

    pattern = rf"""
        (?: (?<=[\w)）\]}}|{OPERAND}]) | (?<=[\w)][ ]) (?=\S+[ ]) )
        (?: \^ | (?<![^\W\d]{{2}}) \*\* (?=[ ]?\d) ) [ ]?
        (?P<exponent>{EXPONENT})
    """

    def read(self, span: Span) -> str:
        lexicon, exponent = span.lexicon, span["exponent"]
        if exponent in ("2", "3") and not span.follows_pattern(r"(?<![\d.])10"):
            return lexicon.space + lexicon["squared" if exponent == "2" else "cubed"]
        if not exponent.startswith(("(", "{")):
            return lexicon["^{}"].format(span.read_formula(exponent).strip())
        words = lexicon["^{}"].format(span.read_formula(exponent[1:-1]).strip())
        return words + (PAUSE if span.precedes_pattern(" ?[-+*/=×]") else "")


class Absolute(SpanClass):
    """|x - 3|."""

    pattern = ABSOLUTE

    def fits(self, span: Span) -> bool:
        has_variable = any(map(str.isalpha, span[0])) and not re.search(r"\w \w", span[0])
        return span.is_in_arithmetic or has_variable

    def read(self, span: Span) -> str:
        return span.lexicon["absolute"].format(span.read_formula(span[0][1:-1]).strip()) + PAUSE


class Asterisk(SpanClass):
    """Asterisks that are no operator. Except in a name such as A*, they mark emphasis or a footnote."""

    pattern = r"\*++"

    def read(self, span: Span) -> str:
        is_in_a_name = span.follows_pattern(r"(?<![A-Za-z0-9])[A-Z]")
        ends_a_term = span.is_in_arithmetic and span.after.startswith(")")
        may_end_emphasis = span[0] != "*" or "*" in span.before[-20:].replace(" * ", "")
        if (is_in_a_name or ends_a_term) and not may_end_emphasis:
            return span.lexicon.spaced("star")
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
    """An arrow is a reaction, a change or a mapping, or else a pause. The brackets of <|end|> are silent."""

    pattern = r"(?P<arrow> [-=]{1,2}> | <-(?!\w) | [←-⇿] ) | <\| | \|> | </(?=\w)"

    def fits(self, span: Span) -> bool:
        return span[0] != "⇒" or not span.is_in_arithmetic

    def read(self, span: Span) -> str:
        if span["arrow"] in ("→", "->"):
            has_sum = "+" in span.before + span.after
            if has_sum and span.follows_pattern(SUBSTANCE) and span.precedes_pattern(f" ?{SUBSTANCE}"):
                return span.lexicon.spaced("yields")
            if re.search("[∀∃∧∨¬]", span.before[-30:] + span.after[:30]):
                return span.lexicon.spaced("⇒" if "⇒" in span.lexicon.table("words") else "to")
            maps_from = span.follows_pattern(r"(?<![A-Za-z])[A-Za-z]\)? ?")
            is_mapping = maps_from and span.precedes_pattern(rf" ?\(?{LONE_LETTER}")
            if maps_from and span.precedes_pattern(r" ?(?:[-+]?∞|0(?![\d.]))"):
                return span.lexicon.spaced("approaches")
            if is_mapping or (span.joined_to(Numeric) and span.precedes_pattern(NUMBER_AHEAD)):
                return span.lexicon.spaced("to")
        return PAUSE if span["arrow"] else " "


class Comparison(SpanClass):
    pattern = r"!== | [<>!]= | && | (?<=\w[ ]) \|\| (?=[ ]\w) | (?<![<>]) [<>] (?![<>])"

    def fits(self, span: Span) -> bool:
        if len(span[0]) > 1:
            return True
        closes_a_tag = span[0] == ">" and span.follows_pattern(f"</?{TAG_NAME}")
        if closes_a_tag or (span[0] == "<" and span.precedes_pattern(f"{TAG_NAME}>")):
            return False  # It is the bracket of an unknown tag.
        is_spaced = span.follows_pattern(r"[\w)%] ") and span.precedes_pattern(r" [\w(]")
        is_after_a_number = span.follows_pattern(r"\d ?") and span.precedes_pattern(r" ?\w")
        is_beside_a_number = is_after_a_number or span.precedes_pattern(NUMBER_AHEAD)
        # Between Chinese words it ranks them, unless it is one of a pair around a title.
        is_ranking = span.follows_pattern(f"{HAN.pattern} ?") and span.precedes_pattern(f" ?{HAN.pattern}")
        is_paired = ">" in span.after if span[0] == "<" else "<" in span.before
        return is_spaced or is_beside_a_number or (is_ranking and not is_paired)

    def read(self, span: Span) -> str:
        return span.lexicon.spaced(SYMBOLS.get(span[0], span[0]))


class Prefix(SpanClass):
    """The marks of ~7, #1, #sunset and 电荷为+1, and the sharp of C#."""

    pattern = r"""
        (?: ~ | (?<=\b(?:to|of|is|at|in|by)[ ]) ≈ ) (?= [ ]? (?:[A-Z]{0,2}[$€£¥₹])? \d )
        | \# (?=\d) | (?P<sharp> (?<=[A-G]) (?<![A-Za-z].) \# )
        | (?P<tag> (?<=[ (]) \# (?= [A-Za-z] \w{1,60}+ (?!\#) ) )
        | (?<=[为是到至于从]) \+ (?=\d{1,3} (?![\d-]|[ ]\d))
        | (?: (?<=[(（,，:：]) | (?<=[,:：][ ]) ) \+ (?=[\d.]{1,9}%)
        | (?: (?<=[(（,，→于]) | (?<=,[ ]) ) \+ (?=∞)
    """

    def read(self, span: Span) -> str:
        if span[0] == "+":
            return "正" if span.language == "zh" else span.lexicon.spaced("+")
        if span["tag"]:
            return str(span.lexicon.table("words").get("hashtag", " "))
        return " sharp " if span["sharp"] else span.lexicon.spaced("number" if span[0] == "#" else "about")


class Postfix(SpanClass):
    """The factorial of 5! = 120, and the prime of f'(x)."""

    pattern = rf"""
          (?<=[\dnk){OPERAND}]) ! (?!=)
        | (?<=[A-Za-z]) (?<![A-Za-z]{{2}}) '{{1,2}} (?=[ ]?[(=]) | (?<={OPERAND}) '{{1,2}}
    """

    def fits(self, span: Span) -> bool:
        return span.is_in_arithmetic

    def read(self, span: Span) -> str:
        return span.lexicon.spaced("factorial" if span[0] == "!" else "prime") * len(span[0])


class Symbol(SpanClass):
    """A symbol that has one reading wherever it stands, or a Greek letter that stands alone."""

    def form(self, lexicon: Lexicon) -> str:
        words = lexicon.table("words")
        symbols = [key for key in words if len(key) == 1 and not key.isalpha() and key not in "<>="]
        return rf"""
            {any_of(symbols)} | (?<!=) (?<!--) ={{1,3}} (?!=|--) | (?<![Α-ω]) [Α-ΡΣ-Ωα-ω] (?![Ά-ώ]{{2}})
        """

    def read(self, span: Span) -> str:
        return read_symbol(span[0][0], span.lexicon)


def read_symbol(symbol: str, lexicon: Lexicon) -> str:
    """Returns a symbol's word with the spaces that it needs, or the symbol itself if it has none."""
    if symbol.lower() in lexicon.table("words"):
        return lexicon.spaced(symbol.lower())
    name = unicodedata.name(symbol, "")
    return f" {name.split()[-1].lower().replace('lamda', 'lambda')} " if name.startswith("GREEK") else symbol
