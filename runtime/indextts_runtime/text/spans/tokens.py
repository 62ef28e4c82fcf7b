"""Divides a text into runs of terms and signs. A run is the most that one expression could be."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from ..lexicon import LETTER, Lexicon, any_of
from ..markup.inserts import INSERT
from ..markup.notation import BARE_NOTATION

# These lone surrogates stand for the parts of a formula that are in words already, such as a fraction.
OPERAND, OPERATOR = "\udbfe", "\udbff"
RELATIONS = ("=", "==", "===", "<=", ">=", "!=", "!==", "≈", "≠", "≤", "≥", "≡", "+=", "-=", "*=", "/=")
CURRENCIES = "$€£¥₹"
EXPONENT = r"""(?:
      [-−]? (?: \d{1,9} (?:\.\d{1,9})? | [A-Za-z] (?![A-Za-z]) )
    | \( (?: [^()\n] | \( [^()\n]{1,40}+ \) ){1,80}+ \) | \{ [^{}\n]{1,40}+ \}
)"""
ABSOLUTE = r"""
    (?<![A-Za-z0-9|]) \| (?! [ ] | [^|]{0,80}? [A-Za-z]{3} )
    [ -{×÷−–]{1,80}+ (?<![ ]) \| (?![A-Za-z0-9|])
"""


class Kind(Enum):
    NUMBER = auto()
    VARIABLE = auto()  # This is also a power, or any other operand that is neither a number nor a word.
    WORD = auto()
    FUNCTION = auto()
    SIGN = auto()
    RELATION = auto()
    OPEN = auto()
    CLOSE = auto()
    STOP = auto()  # This is punctuation, or a word that starts another clause.


@dataclass
class Token:
    kind: Kind
    text: str
    start: int
    end: int

    @property
    def ends_math(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.VARIABLE, Kind.CLOSE)

    @property
    def starts_math(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.VARIABLE, Kind.OPEN, Kind.FUNCTION)

    @property
    def value(self) -> float:
        """Returns the size of a number. No comparison holds for any other token."""
        digits = self.kind is Kind.NUMBER and re.search(r"\d*\.?\d+", self.text.replace(",", ""))
        return float(digits[0] if digits else "nan")

    def touches(self, following: "Token") -> bool:
        return self.end == following.start


NOTHING = Token(Kind.STOP, "", -1, -1)


def find_runs(text: str, lexicon: Lexicon) -> Iterator[list[Token]]:
    """Yields each run. An aside in brackets is a run of its own, and the run around it goes on after it."""
    tokens = [
        Token(Kind[found.lastgroup or "STOP"], found[0], *found.span())
        for found in _token_pattern(lexicon).finditer(text)
    ]
    groups = _pair_brackets(tokens)
    runs: list[list[Token]] = [[]]
    are_groups = [False]  # This says of each bracket that is open whether it groups terms.
    for token in tokens:
        if token.kind is Kind.OPEN:
            are_groups.append(token.start in groups)
        if token.kind is Kind.OPEN and not are_groups[-1]:
            runs.append([])
        elif token.kind is Kind.CLOSE and not are_groups.pop():
            yield runs.pop()
        elif token.kind is Kind.STOP and token.text != OPERATOR and not are_groups[-1]:
            yield runs[-1]
            runs[-1] = []
        else:
            runs[-1].append(token)
    yield runs[-1]


def _pair_brackets(tokens: list[Token]) -> set[int]:
    """Makes a stop of each bracket that has no partner in its line. Returns where groups of terms open."""
    groups, opened = set(), []
    padded = [NOTHING, *tokens, NOTHING]
    for at, token in enumerate(tokens, 1):
        if token.kind is Kind.OPEN:
            token.kind = Kind.STOP
            opened.append(at)
        elif token.kind is Kind.CLOSE and opened:
            first = opened.pop()
            before, opening, after = padded[first - 1], padded[first], padded[at + 1]
            opening.kind = Kind.OPEN
            has_sign = {before.kind, after.kind} & {Kind.SIGN, Kind.RELATION} or "x" in (
                before.text,
                after.text,
            )
            is_argument = before.kind is Kind.FUNCTION or before.text == OPERATOR
            is_factor = (before.ends_math and before.touches(opening)) or after.text[:1] in (
                "(",
                "^",
                OPERAND,
            )
            has_factor = after.kind is Kind.VARIABLE and token.touches(after)
            if has_sign or is_argument or is_factor or has_factor:
                groups.add(opening.start)
        elif token.kind is Kind.CLOSE:
            token.kind = Kind.STOP
        elif token.text == "\n":
            opened.clear()
    return groups


@cache
def _token_pattern(lexicon: Lexicon) -> re.Pattern[str]:
    edge = f"(?![{LETTER}])" if lexicon.space else ""
    stop, relation = (f"(?i:{any_of(lexicon.cue(name))}){edge}" for name in ("clause", "relation"))
    return re.compile(
        rf"""
          (?: {BARE_NOTATION} )
        | (?P<RELATION> {any_of(RELATIONS)} (?![=>]|--) | {relation} )
        | (?P<STOP> {stop}
            | [-=]{{1,2}}> | <-(?!\w) | -{{2,}}=* | ={{2,}} | \*{{2,}}(?![ \d]) | << | >>  # arrows and rules
            # No sign inside an address, a path or a telephone number is an operator.
            | (?<=[ ]) \+\d [\d-]{{9,20}}+
            | (?: [a-z]{{2,16}}:// | www\. | \?[a-z_]{{1,20}}= ) [!-~]*+
            | (?<![^ \n=]) [~.]{{0,2}} / [\w.-]{{1,60}}+ / [!-~]*+
            | (?<![\w.+-]) (?a:[\w.+-]{{1,64}}+) @ [A-Za-z] [\w.-]*+
          )
        | (?P<NUMBER> \d{{4}}-\d\d-\d\d | \d\d?/\d\d?/\d{{4}}                              # a date
            | (?:[{CURRENCIES}][ ]?)? \.?\d++ (?:[.,:]\d++)*+ (?:[eE][-+]\d++)? (?: [ ]?%(?![ ]\d) | °[CF]? )?
          )
        | (?P<FUNCTION> {any_of(lexicon.table("functions"))} (?![{LETTER}]) | [√∛∫] )
        | (?P<VARIABLE> (?: \^ | \*\* ) [ ]? {EXPONENT} | {ABSOLUTE} | [{OPERAND}{INSERT}∞∠]
            | (?![aAI][ ][a-z]{{2}}|by|my) (?: [a-dkmnpqxy][xyz] | [a-d]{{2}} | [A-Za-zΑ-ω] )  # x, kx or ac,
              (?: _\d++ | (?<!\d[xX]) (?<!\d[^ -~][xX]) \d++ | _[a-z] )? '{{0,2}}+ (?![{LETTER}])  # x1 or f'
            | (?!μ) [Α-ω] (?=[A-Za-z])                                                     # the π of πr
            | (?<=[\d)nk{OPERAND}]) ! (?=[ ]?[-+=×*/)])                                    # a factorial
            | (?<=[=+×÷][ ]) [?_]++                                                        # a blank to fill
          )
        | (?P<WORD> μ? [{LETTER}]++ (?: ['’_] [{LETTER}]++ )*+ (?: (?<!x) \d++ )?
            | (?: (?!{stop}|{relation}) [\u3041-\u30fa\u30fc\u3400-\u9fff] )++
          )
        | (?P<SIGN> // | [-+−–*×÷/·⋅±<>%] | (?<=[ ]) : (?=[ ]) | (?<=[A-Za-z]) : (?=[A-Za-z]) )
        | (?P<OPEN> [(（\[] ) | (?P<CLOSE> [)）\]] )
        | [^ '"’“”$°_\#]                                                      # Any other mark is a stop too.
        """,
        re.VERBOSE,
    )
