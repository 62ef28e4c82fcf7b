"""Finds a text's expressions: the runs of terms whose shape shows them to be arithmetic.

Plain text and LaTeX both end here. `signs.py` has the words for an expression's signs, and the terms between
those are spans like any others.
"""

import re
from bisect import bisect_right

from ..lexicon import Lexicon
from .run import Run
from .signs import FUNCTION_LETTERS, read_signs
from .tokens import CURRENCIES, Kind, find_runs

MAY_HOLD_ONE = re.compile(r"[-−–+*×÷/·⋅^√∛∫=≈≠≤≥≡<>(]")
UNKNOWNS = tuple("xynkijαβγδεθλπρσω")
CUE_REACH = 20


class Expressions:
    """Holds where a text's expressions are, and the words for their signs. A formula is one throughout."""

    def __init__(self, text: str, lexicon: Lexicon, is_formula: bool) -> None:
        self.signs: dict[int, str] = {}
        self._inside = set(range(len(text)) if is_formula else ())
        for tokens in find_runs(text, lexicon) if is_formula or MAY_HOLD_ONE.search(text) else ():
            run = Run(tokens, lexicon, is_formula)
            if run.is_equation or _is_asked(run, text) or any(_is_operation(run, at) for at in run.places):
                self.signs |= read_signs(run)
                self._inside.update(at for token in tokens for at in range(token.start, token.end))
        self._starts = sorted(self.signs)

    def __contains__(self, position: int) -> bool:
        return position in self._inside

    def next_sign(self, position: int, end: int) -> int:
        """Returns where the next sign is, or else `end`. No other span may reach across a sign."""
        index = bisect_right(self._starts, position)
        return min(self._starts[index], end) if index < len(self._starts) else end


def _is_asked(run: Run, text: str) -> bool:
    """Tells whether a run ends with a sum that has a cue, as in "calculate 12-5" or "12 - 5 is 7"."""
    first = len(run.places)
    while run[first - 1].kind not in (Kind.WORD, Kind.STOP):
        first -= 1
    if not run.signs or run.signs[0] < first:
        return False
    start, end = run[first].start, run[run.places[-1]].end
    has_answer = re.match(r" (?:is|gives) \d", text[end : end + CUE_REACH]) and not run.is_tight(run.signs[0])
    before = text[max(0, start - CUE_REACH) : start].lower().rstrip(" :")
    return bool(has_answer) or run.lexicon.ends_with(before, "calculate")


def _is_operation(run: Run, at: int) -> bool:
    """Tells whether a token shows, with no equals sign, that its run is arithmetic."""
    before, token, after = run.around(at)
    if token.kind is Kind.FUNCTION:
        return not token.text.isascii() or (after.kind is Kind.OPEN and token.touches(after))
    if token.kind is Kind.OPEN:
        return before.text.rstrip("'") in FUNCTION_LETTERS and before.touches(token)
    if token.text.startswith("^"):  # A unit may be squared too.
        return before.ends_math and before.text not in run.lexicon.table("units")
    if token.text == "/" and before.kind is Kind.NUMBER and run.is_tight(at) and after.text in ("-", "0"):
        return True
    if token.kind is Kind.SIGN and run.joins_identifiers(at):
        return True
    if token.kind is not Kind.SIGN or not after.starts_math:
        return False
    if token.text in ("*", "×", "÷"):
        return before.ends_math or run.follows_amount(at)
    if not before.ends_math:
        return False
    if token.text in ("+", "−", "<", ">", "⋅"):
        return True
    is_spaced = not before.touches(token) and not token.touches(after)
    # Two letters with no spaces are a name, as in "the x-y plane" or "y/n".
    may_be_algebra = is_spaced or (
        run.is_tight(at) and (before.kind is not after.kind or not (before.text + after.text).isascii())
    )
    has_unknown = may_be_algebra and any(
        run[side].text in UNKNOWNS and not run.is_unit(side) for side in (at - 1, at + 1)
    )
    falls = is_spaced and before.value > after.value
    if token.text == "/":
        inside = run[at - 2] if before.kind is Kind.CLOSE else run[at + 2]
        has_group = (before.kind is Kind.CLOSE or after.kind is Kind.OPEN) and inside.kind is not Kind.WORD
        has_group = has_group or before.text.startswith("|")
        return has_unknown or has_group or (falls and after.value > 0 and before.value % after.value == 0)
    is_grouped = run[at - 2].kind is Kind.OPEN and after.kind is Kind.VARIABLE  # (a-b)c
    is_grouped |= (before.text, after.text) == ("N", "1")
    is_grouped |= len(run.places) == 3 and before.text.islower() and after.text == "1"  # (m-1)
    return token.text in ("-", "–") and (has_unknown or is_grouped or (falls and after.text[0] in CURRENCIES))
