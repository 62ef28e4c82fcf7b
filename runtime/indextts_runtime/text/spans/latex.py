"""Writes a formula's LaTeX as plain notation, for the reader of all expressions.

Only what plain notation cannot show, such as a fraction's extent or a sum's limits, is put into words here.
"""

import logging
import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from pylatexenc.latex2text import LatexNodes2Text
from pylatexenc.latexwalker import LatexWalker
from pylatexenc.macrospec import LatexContextDb, MacroSpec

from ..markup.formulas import UNSPOKEN_WITH_ARGUMENT
from .number_words import spell
from .operators import read_symbol
from .signs import FUNCTION_LETTERS
from .span import Span
from .tokens import OPERAND, OPERATOR

FRACTIONS = {"frac", "dfrac", "tfrac", "cfrac"}
LARGE_OPERATORS = {"sum": "sum", "prod": "product", "int": "integral"}
TEXTS = {"text", "textrm", "textbf", "textit", "texttt", "emph", "underline", "mathrm", "mbox", "ce"}
TEXTS |= {"operatorname", "title", "chapter", "section", "subsection", "caption"}
SIZES = {"left", "right", "big", "Big", "bigg", "displaystyle"}
SPACES = {"quad", "qquad", ",", ";", ":", "!", " "}
FONTS = {"mathbf", "mathbb", "mathcal", "mathit", "boldsymbol", "bm"}
UNSPOKEN = SIZES | SPACES | FONTS | {"limits", "boxed", "hline", "nonumber"}
SYMBOLS = {
    **dict.fromkeys(["cdot", "*", "ast"], "×"),
    **dict.fromkeys(["le", "leqslant"], "≤"),
    **dict.fromkeys(["ge", "geqslant"], "≥"),
    **dict.fromkeys(["ne", "neq"], "≠"),
    **dict.fromkeys(["circ", "degree"], "°"),
    **dict.fromkeys(["\\", "item"], ", "),
    "mid": "|",
    **dict.fromkeys(["dots", "cdots", "ldots"], "…"),
    "sim": "≈",
    "lt": "<",
    "gt": ">",
    "implies": "⇒",
    ":": " : ",
    ",": ", ",
    "epsilon": "ε",
    "varphi": "φ",
}
ARROWS = {"to", "rightarrow"}
PIECE = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.?\d+|[A-Za-z]{4,}|[^\x00-\u22ff]+|\S")


class Command(NamedTuple):
    name: str


class Group(NamedTuple):
    atoms: list["Atom"]
    source: str


Atom = str | Command | Group


def read_latex(latex: str, span: Span) -> str:
    # A percent sign in a chat's formula is never a comment, and a comma in braces groups digits.
    latex = re.sub(r"(?<!\\)%", r"\\%", latex).replace("{,}", ",")
    latex = re.sub(r"(?<=\d)\\,(?=\d{3})", ",", latex)
    latex = re.sub(r"\|\||\\\||\\[lr]?[vV]ert", "|", latex)
    nodes = LatexWalker(latex, latex_context=_no_macros(), tolerant_parsing=True).get_latex_nodes()[0]
    return _Reader(list(_atoms(nodes)), span).read()


# Its messages quote the formula, and users' text must stay out of the log.
logging.getLogger("pylatexenc").setLevel(logging.CRITICAL)


@cache
def _no_macros() -> Any:
    """Makes a parser context with no commands, as the reader takes their arguments itself."""
    context = LatexContextDb()
    context.set_unknown_macro_spec(MacroSpec(""))
    return context


@cache
def _character_of(command: str) -> str:
    return str(LatexNodes2Text().latex_to_text(f"\\{command}")).strip()


def _atoms(nodes: list[Any]) -> Iterator[Atom]:
    for node in nodes:
        if hasattr(node, "chars"):
            yield from PIECE.findall(node.chars)
        elif hasattr(node, "macroname"):
            yield Command(node.macroname)
        elif hasattr(node, "nodelist"):
            yield Group(list(_atoms(node.nodelist)), node.latex_verbatim()[1:-1])


class _Reader:
    def __init__(self, atoms: list[Atom], span: Span) -> None:
        self._atoms, self._span, self._lexicon = deque(atoms), span, span.lexicon
        self._worded: deque[str] = deque()  # These are the words that the notation's placeholders stand for.

    def read(self) -> str:
        parts = []
        while self._atoms:
            parts.append(self._next())
        # The spaces keep `n!=1` and `x<-y` from making one sign of two.
        notation = re.sub(r"(?<![<>])(?==)|(?<=[-<=])(?=-)", " ", "".join(parts))
        text = self._span.read_formula(re.sub(" +", " ", notation).strip())
        text = re.sub(f"[{OPERAND}{OPERATOR}]", lambda _: f" {self._worded.popleft()} ", text)
        text = " ".join(text.split())
        # Even Chinese needs a space between the names of a function and of its variable.
        return text if self._lexicon.space else re.sub(r" (?![A-Za-z])|(?<![A-Za-z]) ", "", text)

    def _in_words(self, words: str, placeholder: str = OPERAND) -> str:
        self._worded.append(words)
        return placeholder

    def _next(self) -> str:
        atom = self._atoms.popleft()
        if isinstance(atom, Group):
            return self._in_words(self._read(atom.atoms))
        if isinstance(atom, Command):
            return self._command(atom.name)
        if atom in ("_", "^") and (self._take("*") or self._take(Group(["*"], "*"))):
            return self._in_words(self._lexicon["star"])
        if atom == "_":
            return self._in_words(self._lexicon["_{}"].format(self._argument()))
        if atom == "^":
            return self._power()
        if atom == "|" and "|" in self._atoms:
            return self._in_words(self._lexicon["absolute"].format(self._until("|")))
        is_applied = atom in FUNCTION_LETTERS and self._is_next("(", "'", Command("left"))
        if atom.isascii() and atom.isalpha() and not is_applied:  # In a formula, 2m is no length.
            return "" if atom in UNSPOKEN else self._in_words(atom)
        if atom[-1].isdigit() and self._atoms and str(self._atoms[0])[0].isdigit():
            return atom + " "
        return " " if atom in ("&", "~") else f" {atom}" if is_applied else SYMBOLS.get(atom, atom)

    def _command(self, name: str) -> str:
        """Returns the notation for a command and its arguments."""
        lexicon = self._lexicon
        if name in UNSPOKEN or name in ("{", "}"):
            return " " if name in SPACES else ""
        if name in FRACTIONS or name == "binom":
            template = lexicon["choose" if name == "binom" else "fraction"]
            first = self._atoms[0] if self._atoms and lexicon.space else ""
            is_sum = isinstance(first, Group) and any(atom in ("+", "-") for atom in first.atoms[1:])
            above = self._argument() + ("," if is_sum else "")
            return self._in_words(template.format(above, self._argument()))
        if name == "sqrt":
            return self._in_words(self._root())
        if name in LARGE_OPERATORS or name == "lim":
            return self._in_words(self._large_operator(name), OPERATOR)
        if name in ("mod", "pmod", "bmod"):
            return self._in_words(lexicon["modulo"], OPERATOR)
        if name in ARROWS:
            return self._in_words(lexicon["approaches"], OPERATOR)
        if name in TEXTS and self._atoms and isinstance(self._atoms[0], Group):
            return f" {self._text()}" + ("" if self._is_next("^") else " ")
        if name in UNSPOKEN_WITH_ARGUMENT:
            self._argument()
            return ""
        # What has no character is a function, such as \sin, or a command that nobody has told us of.
        character = SYMBOLS.get(name) or (_character_of(name) if name.isalpha() else name)
        if len(character) == 1 and character.isalpha():
            return self._in_words(read_symbol(character, lexicon))
        return character if len(character) == 1 or name in SYMBOLS else f" {name} "

    def _power(self) -> str:
        if self._take(Command("circ")) or self._take(Group([Command("circ")], r"\circ")):
            return "°C" if self._take("C") else "°"
        for digit in "23":
            if self._take(digit) or self._take(Group([digit], digit)):
                return f"^{digit} "
        return self._in_words(self._lexicon["^{}"].format(self._argument()))

    def _root(self) -> str:
        lexicon = self._lexicon
        if not self._take("["):
            return lexicon.join(lexicon["√"], self._argument())
        index = self._until("]")
        if index == spell(3, lexicon.code) and "∛" in lexicon.table("words"):
            return lexicon.join(lexicon["∛"], self._argument())
        return lexicon["root"].format(index, self._argument())

    def _large_operator(self, name: str) -> str:
        lexicon = self._lexicon
        self._take(Command("limits"))
        low = self._argument() if self._take("_") else ""
        high = self._argument() if self._take("^") else ""
        if name == "lim":
            return lexicon["limit"].format(lexicon.join(low, high))
        word = lexicon[LARGE_OPERATORS[name]]
        if not low and not high:
            return lexicon.join(word, lexicon["of"])
        return lexicon["limits" if high else "lower limit"].format(word, low, high)

    def _argument(self) -> str:
        """Takes a command's argument. Without braces it is one character, or all the digits of x^10."""
        if not self._atoms:
            return ""
        atom = self._atoms.popleft()
        if atom == "-" and self._atoms:
            return self._read([atom, self._atoms.popleft()])
        return self._read(atom.atoms if isinstance(atom, Group) else [atom])

    def _until(self, closing: str) -> str:
        inside = []
        while self._atoms and (atom := self._atoms.popleft()) != closing:
            inside.append(atom)
        return self._read(inside)

    def _text(self) -> str:
        group = self._atoms.popleft()
        assert isinstance(group, Group)
        return re.sub(r"[{}$~]|\\[,; ]?", " ", group.source).strip()

    def _is_next(self, *atoms: Atom) -> bool:
        return bool(self._atoms) and self._atoms[0] in atoms

    def _take(self, atom: Atom) -> bool:
        """Removes this atom if it comes next, and tells whether it did."""
        return self._is_next(atom) and bool(self._atoms.popleft())

    def _read(self, atoms: list[Atom]) -> str:
        return _Reader(atoms, self._span).read()
