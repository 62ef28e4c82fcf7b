"""Reads the signs of an expression by the shape of the whole: beside an equals sign, a dash is a minus.

Plain text and LaTeX both end here. The terms between the signs are spans like any others.
"""

import re
from bisect import bisect_right
from itertools import pairwise

from ..lexicon import Lexicon
from .runs import NOTHING, OPERAND, RELATIONS, Kind, Token, find_runs

MAY_HOLD_ONE = re.compile(r"[-−–+*×÷/·⋅^√∛=≈≠≤≥≡<>(]")
DASHES = ("-", "−", "–")
SYMBOLS = {"==": "=", "===": "=", "<=": "≤", ">=": "≥", "!=": "≠"}
ASSIGNMENTS = {"+=": "+", "-=": "minus", "*=": "×", "/=": "divided"}
FUNCTION_LETTERS = tuple("fghFPOT")
UNKNOWNS = tuple("xynkij")
CURRENCIES = "$€£¥₹"
LARGEST_NAMED_DENOMINATOR = 12  # "Twenty one hundredths" could be 20/100 or 21/100.
PAUSE = ", "


class Expressions:
    """Holds where a text's expressions are, and the words for their signs. A formula is one throughout."""

    def __init__(self, text: str, lexicon: Lexicon, is_formula: bool) -> None:
        self.signs: dict[int, str] = {}
        self._inside = set(range(len(text)) if is_formula else ())
        for tokens in find_runs(text, lexicon) if is_formula or MAY_HOLD_ONE.search(text) else ():
            if (is_formula or len(tokens) > 1) and (run := _Run(text, tokens, lexicon, is_formula)).is_expression():
                self.signs |= run.read_signs()
                self._inside.update(at for token in tokens for at in range(token.start, token.end))
        self._starts = sorted(self.signs)

    def __contains__(self, position: int) -> bool:
        return position in self._inside

    def next_sign(self, position: int, default: int) -> int:
        """Returns where the next sign is. No other span may reach across it."""
        index = bisect_right(self._starts, position)
        return min(self._starts[index], default) if index < len(self._starts) else default


class _Run:
    def __init__(self, text: str, tokens: list[Token], lexicon: Lexicon, is_formula: bool) -> None:
        self._text = text
        self._tokens, self._lexicon, self._is_formula = [NOTHING, *tokens, NOTHING], lexicon, is_formula
        self._places = range(1, len(tokens) + 1)
        self._relations = [at for at in self._places if self._tokens[at].kind is Kind.RELATION]
        # In an equation, words are terms too.
        self._is_equation = is_formula or bool(self._relations)
        for at in self._places:
            if self._is_cross(at):
                self._tokens[at].kind = Kind.SIGN
        signs = [at for at in self._places if self._tokens[at].kind is Kind.SIGN]
        self._first_sign = min(signs, default=len(tokens) + 1)
        self._has_tight_operator = any(self._tokens[at].text in "+*×" and self._is_tight(at) for at in signs)
        results = (self._tokens[at + 1] for at in self._relations)
        self._may_be_negative = any(result.text in (*DASHES, "", "?", "？") for result in results)

    def is_expression(self) -> bool:
        return self._is_equation or self._is_asked() or any(map(self._is_operation, self._places))

    def read_signs(self) -> dict[int, str]:
        """Returns the words for each sign, by its place in the text. The rest are left to other spans."""
        signs: dict[int, str] = {}
        operators = [0]  # This counts the operators of the run, and of each bracket that is open.
        opened: list[int] = []
        for at in self._places:
            token = self._tokens[at]
            if token.kind is Kind.OPEN:
                opened.append(at)
                operators.append(0)
            elif token.kind is Kind.CLOSE:
                signs |= self._brackets(opened.pop(), at, has_operator=operators.pop() > 0)
            elif words := self._sign(at):
                signs[token.start] = words
                operators[-1] += self._ends_term(at - 1)
        return signs

    def _is_asked(self) -> bool:
        """Tells whether the run ends with numbers and signs that a cue introduces: "calculate 12-5"."""
        at = self._places[-1]
        while self._tokens[at].kind not in (Kind.WORD, Kind.STOP):
            at -= 1
        start = self._tokens[at + 1].start
        before = self._text[max(0, start - 20) : start].lower().rstrip(" :")
        return at < self._first_sign <= self._places[-1] and self._lexicon.ends_with(before, "calculate")

    def _is_operation(self, at: int) -> bool:
        """Tells whether a token shows, with no equals sign, that its run is arithmetic."""
        before, token, after = self._tokens[at - 1 : at + 2]
        if token.kind is Kind.FUNCTION:
            return token.text in "√∛" or (after.kind is Kind.OPEN and token.touches(after))
        if token.kind is Kind.OPEN:
            return before.text.rstrip("'") in FUNCTION_LETTERS and before.touches(token)
        if token.text.startswith("^"):  # A unit may be squared too.
            return before.ends_math and before.text not in self._lexicon.table("units")
        if token.kind is not Kind.SIGN or not after.starts_math:
            return False
        if token.text in ("*", "×", "÷"):
            return before.ends_math or self._has_number(at, -1)
        if token.text == "/":
            inside = self._tokens[at - 2] if before.kind is Kind.CLOSE else self._tokens[at + 2]
            has_bracket = before.kind is Kind.CLOSE or (before.ends_math and after.kind is Kind.OPEN)
            return has_bracket and inside.kind in (Kind.NUMBER, Kind.VARIABLE)
        if token.text in ("-", "–"):
            has_unknown = any(self._tokens[side].text in UNKNOWNS and not self._is_unit(side) for side in (at - 1, at + 1))
            is_change = before.text[:1] == after.text[0] in CURRENCIES and _value(before) > _value(after)
            is_name = before.kind is after.kind and self._is_tight(at)  # the x-y plane, or $2m-$1m
            is_spaced_evenly = before.touches(token) == token.touches(after)
            return before.ends_math and is_spaced_evenly and (has_unknown or is_change) and not is_name
        return before.ends_math and token.text in ("+", "−", "<", ">", "⋅")

    def _is_cross(self, at: int) -> bool:
        """Tells whether an x is a times sign, as in `6 tickets x $15 = $90`, and no variable."""
        before, token, after = self._tokens[at - 1 : at + 2]
        if token.text not in ("x", "X") or not self._is_equation:
            return False
        if before.touches(token) and not (before.kind is after.kind is Kind.NUMBER):
            return False
        if not (self._ends_term(at - 1) and self._starts_term(at + 1)) or after.text.startswith("^"):
            return False
        is_beside_a_number = after.kind is Kind.NUMBER or before.ends_math or self._has_number(at, -1)
        return is_beside_a_number or any(relation < at for relation in self._relations[:1])

    def _sign(self, at: int) -> str:
        before, token, after = self._tokens[at - 1 : at + 2]
        lexicon, text = self._lexicon, token.text
        if token.kind is Kind.FUNCTION and text.isascii():
            is_applied = after.starts_math or after.text.startswith("^") or self._is_formula
            return f" {lexicon.table('functions')[text]} " if is_applied else ""
        if text in ASSIGNMENTS:
            return lexicon.spaced(ASSIGNMENTS[text]) + lexicon.spaced("=")
        if text in RELATIONS and (text != "≈" or self._ends_term(at - 1)):  # Alone, ≈ is only "about".
            return lexicon.spaced(SYMBOLS.get(text, text))
        if token.kind is not Kind.SIGN:
            return ""
        if text in DASHES and not self._ends_term(at - 1):
            is_attached = token.touches(after) or before.kind in (Kind.SIGN, Kind.RELATION, Kind.OPEN)
            is_negation = after.starts_math and is_attached
            return lexicon.space + lexicon["-{}"].format("") if is_negation else ""
        if text in DASHES and not self._is_tight(at) and self._is_punctuation(at):
            return PAUSE
        key = self._operator(at)
        return lexicon.spaced(key) if key else ""

    def _operator(self, at: int) -> str:
        """Returns the lexicon's key for a sign between two terms, or nothing if it is no operator."""
        before, token, after = self._tokens[at - 1 : at + 2]
        has_right = self._starts_term(at + 1) or after.text in DASHES or self._is_formula
        if not (has_right and self._ends_term(at - 1)):
            return ""
        is_math = (before.ends_math or self._has_number(at, -1)) and after.kind is not Kind.WORD
        if not (is_math or self._is_equation):
            return ""
        match token.text:
            case "-" | "–" | "−":
                return "minus" if token.text == "−" or self._is_minus(at) else ""
            case "/" | "//":
                return self._division(at)
            case "*" | "×" | "·" | "⋅" | "x" | "X":  # Outside an equation, it may be the "by" of a size.
                return "×" if self._is_equation else ""
            case "<" | ">":
                return token.text if is_math or self._is_formula else ""
            case ":":
                return "ratio" if is_math else ""
            case "%":
                return "modulo" if is_math and not before.touches(token) else ""
        return token.text

    def _is_minus(self, at: int) -> bool:
        before, after, lexicon = self._tokens[at - 1], self._tokens[at + 1], self._lexicon
        if self._is_formula:
            return not self._is_tight(at) or Kind.WORD not in (before.kind, after.kind)
        if self._is_range(at):
            return False
        if not self._is_tight(at):
            return True
        if not lexicon.space and not (before.text + after.text).isascii():
            return not any(lexicon.ends_with(before.text, cue) for cue in ("hyphenated", "joining"))
        if after.kind is Kind.WORD and before.kind is Kind.NUMBER:  # a 5-year plan
            return False
        if before.kind is Kind.WORD and after.kind is Kind.NUMBER and self._has_number(at, -1):
            return not before.text[0].isupper()  # 16 eggs-3 eggs, but 2 F-16s
        return Kind.WORD not in (before.kind, after.kind) or self._has_tight_operator

    def _is_range(self, at: int) -> bool:
        """Tells whether a dash joins rising numbers with no sum around them, as in `1 cup = 200-250 g`."""
        low = next((each for each in self._term(at, -1) if each.kind is Kind.NUMBER), NOTHING)
        high, following = self._tokens[at + 1], self._tokens[at + 2]
        if self._may_be_negative or high.kind is not Kind.NUMBER or not _value(low) < _value(high):
            return False
        if self._tokens[at - 1].kind is Kind.VARIABLE and not self._is_unit(at - 1):
            return False
        has_unit = following.kind is Kind.WORD or self._is_unit(at + 2)
        edges = (self._tokens[at + step * (len(self._term(at, step)) + 1)] for step in (-1, 1))
        if all(edge.kind in (Kind.RELATION, Kind.STOP) for edge in edges):
            is_amount = has_unit or not high.text.replace(".", "").isdigit()
            return (is_amount or self._is_tight(at)) and (has_unit or following.kind is not Kind.VARIABLE)
        return has_unit and self._is_tight(at) and not self._has_tight_operator

    def _is_punctuation(self, at: int) -> bool:
        """Tells whether a dash only parts an equation from a heading before it or a remark after it."""
        before, after, lexicon = self._tokens[at - 1], self._tokens[at + 1], self._lexicon
        if self._is_formula or not self._relations:
            return False
        if at > self._relations[-1]:
            follows_a_result = self._first_sign < self._relations[-1]
            is_remark = follows_a_result or lexicon.is_word(after.text.lower(), "opener")
            return is_remark and before.ends_math and after.kind is Kind.WORD
        if at != self._first_sign or at > self._relations[0] or not after.starts_math:
            return False
        if lexicon.is_word(self._tokens[max(0, at - 2)].text.lower(), "heading"):
            return True
        names_a_variable = after.kind is Kind.VARIABLE and at + 2 == self._relations[0]
        return names_a_variable and not before.ends_math and not self._has_number(at, -1)

    def _division(self, at: int) -> str:
        before, after = self._tokens[at - 1], self._tokens[at + 1]
        lexicon, is_tight = self._lexicon, self._is_tight(at)
        if is_tight and before.text.isdigit() and after.text.isdigit() and self._tokens[at - 2].text != "/":
            is_named = _value(after) <= LARGEST_NAMED_DENOMINATOR or not lexicon.space
            return "" if is_named and 0 < _value(before) < _value(after) else "divided"
        has_unit = before.kind is Kind.WORD or self._is_unit(at - 1) or before.text[0] in CURRENCIES
        if has_unit and after.kind in (Kind.WORD, Kind.VARIABLE):
            is_counted = self._has_number(at, -1)
            if after.text in lexicon.table("units") and (is_counted or before.text in lexicon.table("units")):
                return ""  # This is one unit, such as km/h, and has its own name.
            is_noun = after.kind is Kind.WORD and (lexicon.space or len(after.text) == 1)
            has_cue = lexicon.is_word(after.text.lower(), "rate")
            if (has_cue and (is_counted or is_tight)) or (is_noun and is_counted and is_tight):
                return "per"
        has_bracket = before.kind is Kind.CLOSE or after.kind is Kind.OPEN
        is_algebra = is_tight and Kind.VARIABLE in (before.kind, after.kind) and not has_unit
        return "fraction bar" if has_bracket or is_algebra else "divided"

    def _brackets(self, first: int, last: int, has_operator: bool) -> dict[int, str]:
        """Reads a group as a pause at each end, with any "times" or "of" that its place implies."""
        before, opening, inside = self._tokens[first - 1 : first + 2]
        closing, after = self._tokens[last : last + 2]
        lexicon, lead = self._lexicon, PAUSE if has_operator else " "
        is_applied = before.touches(opening) and before.ends_math and inside.kind is not Kind.WORD
        is_named = re.fullmatch(r"[A-Za-z]'*" if not has_operator else r"[A-Za-z](?:\d+|'+)", before.text)
        is_function = before.text in FUNCTION_LETTERS or is_named
        is_index = opening.text == "[" or (before.partner and self._text[before.partner.start - 1].isalpha())
        if before.kind is Kind.FUNCTION:
            lead = " " if before.text in "√∛" else lexicon.spaced("of") or " "
        elif is_function and before.touches(opening):
            lead = lexicon.spaced("of") or " "
        elif is_applied and not is_index:
            lead = lexicon.spaced("×") + (lead if before.kind is not Kind.CLOSE else "")
        elif not has_operator and self._tokens[last - 1].kind is Kind.WORD:
            return {}  # This is a remark on a term, as in `5 (apples) + 3`.
        elif before.kind not in (Kind.SIGN, Kind.STOP) or before.text in ("/", ""):
            lead = " "
        return {opening.start: lead, closing.start: PAUSE if has_operator and after.text else " "}

    def _term(self, at: int, step: int) -> list[Token]:
        """Returns the numbers, variables and words on one side of a token, the nearest first."""
        term = []
        while len(term) < 12 and self._tokens[at + step].kind in (Kind.NUMBER, Kind.VARIABLE, Kind.WORD):
            at += step
            term.append(self._tokens[at])
        return term

    def _has_number(self, at: int, step: int) -> bool:
        """Tells whether the term on one side is an amount: a number, with at most three words for its unit."""
        return any(token.kind is Kind.NUMBER for token in self._term(at, step)[:4])

    def _ends_term(self, at: int) -> bool:
        token = self._tokens[at]
        return token.ends_math or (token.kind is Kind.WORD and not self._is_link(token))

    def _starts_term(self, at: int) -> bool:
        token = self._tokens[at]
        return token.starts_math or (token.kind is Kind.WORD and not self._is_link(token))

    def _is_link(self, token: Token) -> bool:
        return self._lexicon.is_word(token.text.lower(), "joining")

    def _is_unit(self, at: int) -> bool:
        """Tells whether a token is the unit or the scale of the number before it, or that unit's square."""
        at -= self._tokens[at].text in ("^2", "^3")
        is_known = any(self._tokens[at].text in self._lexicon.table(name) for name in ("units", "scale_letters"))
        return is_known and self._tokens[at - 1].kind is Kind.NUMBER

    def _is_tight(self, at: int) -> bool:
        return all(left.touches(right) for left, right in pairwise(self._tokens[at - 1 : at + 2]))


def _value(number: Token) -> float:
    digits = re.search(r"\d*\.?\d+", number.text.replace(",", ""))
    return float(digits[0]) if digits else float("nan")
