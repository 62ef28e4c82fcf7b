"""Reads a formula from pylatexenc's tree of its LaTeX."""

import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from pylatexenc.latex2text import LatexNodes2Text
from pylatexenc.latexwalker import LatexWalker
from pylatexenc.macrospec import LatexContextDb, MacroSpec

from ..markup.formulas import UNSPOKEN_WITH_ARGUMENT
from .number_words import read_number, spell
from .operators import read_symbol
from .span import Span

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
    **dict.fromkeys(["\\", "mid", "item"], ","),
    **dict.fromkeys(["dots", "cdots", "ldots"], "…"),
    "sim": "≈",
    "lt": "<",
    "gt": ">",
    "implies": "⇒",
    "−": "-",
    "epsilon": "ε",
    "varphi": "φ",
}
WORDS = {
    "/": "divided",
    ":": "ratio",
    "!": "factorial",
    "'": "prime",
    "to": "approaches",
    "rightarrow": "approaches",
}
PIECE = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.?\d+|[A-Za-z]{4,}|[^\x00-\u22ff]+|\S")
FUNCTION_LETTERS = ("f", "g", "h", "F", "P", "O")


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
    nodes = LatexWalker(latex, latex_context=_no_macros(), tolerant_parsing=True).get_latex_nodes()[0]
    return _Reader(list(_atoms(nodes)), span).read()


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
        self._after_operand = False

    def read(self) -> str:
        words: list[str] = []
        while self._atoms:
            words.append(self._next().strip())
        # Even Chinese needs a space between the names of a function and of its variable.
        text = " ".join(filter(None, words))
        return text if self._lexicon.space else re.sub(r" (?![A-Za-z])|(?<![A-Za-z]) ", "", text)

    def _next(self) -> str:
        atom = self._atoms.popleft()
        after_operand, self._after_operand = self._after_operand, True
        if isinstance(atom, Group):
            return self._read(atom.atoms)
        name = atom.name if isinstance(atom, Command) else atom
        if name in UNSPOKEN and (isinstance(atom, Command) or name.isalpha()):
            self._after_operand = after_operand
            return ""
        if isinstance(atom, Command) and (words := self._command(name)) is not None:
            return words
        return self._character(SYMBOLS.get(name, name), after_operand)

    def _command(self, name: str) -> str | None:
        """Reads a command and its arguments. Returns None for one that stands for a character."""
        lexicon = self._lexicon
        if name in FRACTIONS or name == "binom":
            template = lexicon["choose" if name == "binom" else "fraction"]
            return template.format(self._argument(), self._argument())
        if name == "sqrt":
            return self._root()
        if name in LARGE_OPERATORS or name == "lim":
            return self._large_operator(name)
        if name in TEXTS and self._atoms and isinstance(self._atoms[0], Group):
            return self._span.read_text(self._text())
        if name in UNSPOKEN_WITH_ARGUMENT:
            self._argument()
            return ""
        if name in SYMBOLS or name in WORDS or not name.isalpha():
            return None
        character = _character_of(name)
        if len(character) != 1:  # This is a function, such as \sin, or a command that nobody has told us of.
            self._after_operand = False
            return str(lexicon.table("functions").get(name, name))
        return self._character(character, after_operand=True)

    def _character(self, text: str, after_operand: bool) -> str:
        lexicon = self._lexicon
        if text[-1].isdigit():
            return self._number(text)
        if text in ("^", "_"):
            return self._power() if text == "^" else lexicon["_{}"].format(self._argument())
        if text == "|" and "|" in self._atoms:
            return lexicon["absolute"].format(self._until("|"))
        if text in FUNCTION_LETTERS and self._take("("):
            self._after_operand = False
            return f"{text} {lexicon['of']} ("
        self._after_operand = text.isalnum() or text in (")", "]", "!", "'", "%", "°", "∞", "…")
        if text == "-":
            return lexicon["minus"] if after_operand else lexicon["-{}"].format("")
        if text in WORDS:
            return lexicon[WORDS[text]]
        if text == "$":
            return self._span.read_text("$" + str(self._atoms.popleft()) if self._is_number_next() else "$")
        return "" if text in ("&", "~", "{", "}") else read_symbol(text, lexicon) if len(text) == 1 else text

    def _number(self, number: str) -> str:
        """Reads a number. A percent sign, a degree sign or a text after it is its unit."""
        while self._atoms and self._atoms[0] in (Command(","), Command(" "), Command(";"), "~"):
            self._atoms.popleft()
        unit = "%" if self._take(Command("%")) else ""
        if self._take("^", Command("circ")) or self._take("^", Group([Command("circ")], r"\circ")):
            unit = "°C" if self._take("C") else "°"
        has_text = len(self._atoms) > 1 and self._atoms[0] in (Command("text"), Command("mathrm"))
        if has_text and isinstance(self._atoms[1], Group):
            self._atoms.popleft()
            unit += ("" if unit else " ") + self._text()
            if self._take("^", "2"):
                unit += "^2"
            elif self._take("^", "3"):
                unit += "^3"
        if unit or not re.fullmatch(r"[0-9,.]+", number):
            return self._span.read_text(number + unit)
        return read_number(number, self._lexicon)

    def _power(self) -> str:
        lexicon, exponent = self._lexicon, self._argument()
        names = {spell(2, lexicon.code): "squared", spell(3, lexicon.code): "cubed", lexicon["°"]: "°"}
        return lexicon[names[exponent]] if exponent in names else lexicon["^{}"].format(exponent)

    def _root(self) -> str:
        lexicon = self._lexicon
        if not self._take("["):
            return lexicon.join(lexicon["√"], self._argument())
        index = self._until("]")
        if index == spell(3, lexicon.code) and "∛" in lexicon.table("words"):
            return lexicon.join(lexicon["∛"], self._argument())
        return lexicon["root"].format(index, self._argument())

    def _large_operator(self, name: str) -> str:
        lexicon, self._after_operand = self._lexicon, False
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

    def _take(self, *atoms: Atom) -> bool:
        """Removes these atoms if they come next, and tells whether they did."""
        if tuple(islice(self._atoms, len(atoms))) != atoms:
            return False
        for _ in atoms:
            self._atoms.popleft()
        return True

    def _is_number_next(self) -> bool:
        return bool(self._atoms) and isinstance(self._atoms[0], str) and self._atoms[0][-1].isdigit()

    def _read(self, atoms: list[Atom]) -> str:
        return _Reader(atoms, self._span).read()
