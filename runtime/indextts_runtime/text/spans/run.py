"""A run of terms and signs, and what its shape says of each place in it."""

from itertools import pairwise

from ..lexicon import Lexicon
from .tokens import NOTHING, Kind, Token

DASHES = ("-", "−", "–")
TERM = (Kind.NUMBER, Kind.VARIABLE, Kind.WORD)
LONGEST_TERM = 12  # No rule looks at more tokens of a term than this.


class Run:
    """Holds the tokens between two stops. A place is a token's index, and beyond either end is `NOTHING`."""

    def __init__(self, tokens: list[Token], lexicon: Lexicon, is_formula: bool) -> None:
        self._tokens, self.lexicon, self.is_formula = tokens, lexicon, is_formula
        self.places = range(len(tokens))
        self.relations = [at for at in self.places if self[at].kind is Kind.RELATION]
        # In an equation, words are terms too.
        has_sum = any(self._scales_a_sum(at) or self._joins_quantities(at) for at in self.places)
        self.is_equation = is_formula or bool(self.relations) or has_sum
        for at in self.places:
            if self._is_cross(at):
                self[at].kind = Kind.SIGN
        self.signs = [at for at in self.places if self[at].kind is Kind.SIGN]
        self.has_tight_operator = any(self[at].text in "+*×" and self.is_tight(at) for at in self.signs)
        self.may_be_negative = any(self[at + 1].text in (*DASHES, "", "?") for at in self.relations)
        self.lone_letters = {
            token.text
            for before, token in pairwise([NOTHING, *tokens])
            if before.kind is not Kind.NUMBER and before.text != "/"
        }

    def __getitem__(self, at: int) -> Token:
        return self._tokens[at] if at in self.places else NOTHING

    def around(self, at: int) -> tuple[Token, Token, Token]:
        return self[at - 1], self[at], self[at + 1]

    def term(self, at: int, step: int) -> list[Token]:
        """Returns the numbers, variables and words on one side of a place, the nearest first."""
        term: list[Token] = []
        while len(term) < LONGEST_TERM and self[at + step].kind in TERM:
            at += step
            term.append(self[at])
        return term

    def follows_amount(self, at: int) -> bool:
        """Tells whether a number comes before a place, with at most three words for its unit."""
        return any(token.kind is Kind.NUMBER for token in self.term(at, -1)[:4])

    def follows_term(self, at: int) -> bool:
        return self[at - 1].ends_math or self._is_name(at - 1)

    def precedes_term(self, at: int) -> bool:
        return self[at + 1].starts_math or self._is_name(at + 1)

    def is_unit(self, at: int) -> bool:
        """Tells whether a token is the unit or the scale of the number before it, or that unit's square."""
        at -= self[at].text in ("^2", "^3")
        is_known = any(self[at].text in self.lexicon.table(name) for name in ("units", "scale_letters"))
        at -= self[at - 1].text.startswith("^") and self[at - 2].text == "10"
        return is_known and self[at - 1].kind is Kind.NUMBER

    def is_tight(self, at: int) -> bool:
        """Tells whether a sign has no space on either side."""
        return self[at - 1].touches(self[at]) and self[at].touches(self[at + 1])

    def joins_identifiers(self, at: int) -> bool:
        """Tells whether a sign joins a program's terms, as in `len(row) - 1` or `end_x - start_x`."""
        before, sign, after = self.around(at)
        is_call = (
            before.kind is Kind.CLOSE and self[at - 4].touches(self[at - 3]) and self[at - 3].text == "("
        )
        ends_there = after.kind is Kind.NUMBER and self[at + 2].kind is not Kind.WORD
        is_operator = sign.text in "+*" or (sign.text == "-") != self.is_tight(at)
        return is_operator and (is_call or "_" in before.text[1:]) and (ends_there or "_" in after.text[1:])

    def _is_name(self, at: int) -> bool:
        return self[at].kind is Kind.WORD and not self.lexicon.is_word(self[at].text.lower(), "joining")

    def _scales_a_sum(self, at: int) -> bool:
        """Tells whether a sign multiplies, divides or raises a sum, as in `(income - cost) / cost`."""
        if self[at].text[:1] not in ("/", "*", "×", "÷", "^"):
            return False
        sides = [step for step, kind in ((-1, Kind.CLOSE), (1, Kind.OPEN)) if self[at + step].kind is kind]
        inner = [at + step * (len(self.term(at + step, step)) + 2) for step in sides]
        return any(
            self[sign].text == "+"
            or (self[sign].text in DASHES and not (self.is_tight(sign) and self.lexicon.space))
            for sign in inner
        )

    def _joins_quantities(self, at: int) -> bool:
        """Tells whether a sign stands between the names of two quantities, as in "is revenue - cost"."""
        before, sign, after = self.around(at)
        if sign.kind is not Kind.SIGN or self.is_tight(at) or len(self.term(at, 1)) > 1:
            return False
        return all(self.lexicon.is_word(side.text, "quantity") for side in (before, after))

    def _is_cross(self, at: int) -> bool:
        """Tells whether an x is a times sign, as in `6 tickets x $15 = $90`, and no variable."""
        before, token, after = self.around(at)
        if token.text not in ("x", "X") or not self.relations or after.text.startswith("^"):
            return False
        if before.touches(token) or token.touches(after):
            is_measure = before.kind is Kind.WORD and not self.lexicon.space and self.follows_amount(at)
            return after.kind is Kind.NUMBER and (before.kind is Kind.NUMBER or is_measure)
        has_number = after.kind is Kind.NUMBER or before.ends_math or self.follows_amount(at)
        return self.follows_term(at) and self.precedes_term(at) and (has_number or self.relations[0] < at)
