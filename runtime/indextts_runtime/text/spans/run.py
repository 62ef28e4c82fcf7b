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
        self.is_equation = is_formula or bool(self.relations) or any(map(self._scales_a_sum, self.places))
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

    def _is_name(self, at: int) -> bool:
        return self[at].kind is Kind.WORD and not self.lexicon.is_word(self[at].text.lower(), "joining")

    def _scales_a_sum(self, at: int) -> bool:
        """Tells whether a sign multiplies or divides a sum in brackets, as in `(income - cost) / cost`."""
        if self[at].text not in ("/", "*", "×", "÷"):
            return False
        sides = [step for step, kind in ((-1, Kind.CLOSE), (1, Kind.OPEN)) if self[at + step].kind is kind]
        inner = [at + step * (len(self.term(at + step, step)) + 2) for step in sides]
        return any(
            self[sign].text == "+"
            or (self[sign].text in DASHES and not (self.is_tight(sign) and self.lexicon.space))
            for sign in inner
        )

    def _is_cross(self, at: int) -> bool:
        """Tells whether an x is a times sign, as in `6 tickets x $15 = $90`, and no variable."""
        before, token, after = self.around(at)
        if token.text not in ("x", "X") or not self.relations or after.text.startswith("^"):
            return False
        if before.touches(token) or token.touches(after):
            return before.kind is after.kind is Kind.NUMBER
        has_number = after.kind is Kind.NUMBER or before.ends_math or self.follows_amount(at)
        return self.follows_term(at) and self.precedes_term(at) and (has_number or self.relations[0] < at)
