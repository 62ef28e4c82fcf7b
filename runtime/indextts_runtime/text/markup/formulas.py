"""Finds where LaTeX begins and ends. This comes before Markdown, which would misread its `_`, `*` and `|`."""

import re

from ..traced import TracedText
from .inserts import Inserts

# Each length is bounded, so that many openings with no end take linear time.
FORMULA = re.compile(
    r"""
      (?P<code> (?<!`) (?P<ticks>`{1,4}+) (?s:.){1,2000}? (?P=ticks) )
    | \$\$ (?P<display> [^$]{1,2000}+ ) \$\$
    | (?<!\\) \\\( (?P<inline> (?: [^\\] | \\[^()] ){1,2000}+ ) \\\)
    | (?<!\\) \\\[ (?P<brackets> (?: [^\\] | \\[^\[\]] ){1,2000}+ ) \\\]
    | \\begin\{ (?P<name>[a-z]{1,12}\*?) \} (?P<environment> (?s:.){1,2000}? ) \\end\{ (?P=name) \}
    | (?<![\\$A-Za-z0-9]) \$ (?P<dollars> (?: \\. | [^$\n\\] ){1,500}+ ) \$ (?![\d$])
    | (?P<command> (?<![A-Za-z:]) \\[a-z]{2,14} (?: \{ (?: [^{}\n] | \{[^{}\n]{0,200}+\} ){0,200}+ \} ){1,2} )
    """,
    re.VERBOSE,
)
COMMAND = re.compile(r"\\[A-Za-z,%]|[_^]\{")
# Between two dollar signs that are money, there is prose, or the first amount has a mark after it.
PROSE = re.compile(r"[^\x00-\u03ff\u2190-\u22ff]|[A-Za-z]{2} [A-Za-z\d]|\d [A-Za-z]{2}|[-+/,;(=~|*] ?$")
BARE_NUMBER = re.compile(r"\d+\.\d+|\d{1,3}")
OPERATOR = re.compile(r"[=<>+^]")
UNSPOKEN_WITH_ARGUMENT = {
    "cite",
    "citep",
    "citet",
    "label",
    "tag",
    "hspace",
    "color",
    "phantom",
    "usepackage",
}
UNSPOKEN_COMMAND = re.compile(rf"\\(?:{'|'.join(sorted(UNSPOKEN_WITH_ARGUMENT))})\{{[^{{}}]*+\}}")
# These are often typed with no dollar signs around them.
SIGNS = {
    **{name: f" {name}" for name in ("sin", "cos", "tan", "log", "ln")},
    **{"times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pm": "±", "leq": "≤", "geq": "≥", "neq": "≠"},
    **{"int": "∫", "pi": "π", "infty": "∞", "quad": " "},
}
BARE_SIGN = re.compile(rf"(?<![A-Za-z:.\\]{{2}})\\({'|'.join(SIGNS)})(?![A-Za-z\\])")


def lift_formulas(text: TracedText, inserts: Inserts) -> TracedText:
    parts, done, position = [], 0, 0
    while found := FORMULA.search(text.text, position):
        position = found.end()
        kind = found.lastgroup or ""
        if kind == "code":
            continue
        if not _is_formula(kind, found[kind]):
            position = found.start() + 1
            continue
        parts.append(text[done : found.start()])
        content, origin = text[found.start(kind) : found.end(kind)], text.origins[found.start()]
        if BARE_NUMBER.fullmatch(content.text):  # It may have a unit after it, outside the formula.
            parts.append(content)
        else:
            parts.append(inserts.add(origin, "formula", content))
            inserts.spellings[origin] = content.replace(UNSPOKEN_COMMAND, "")
        done = position
    return TracedText.join([*parts, text[done:]]).replace(BARE_SIGN, lambda command: SIGNS[command[1]])


def _is_formula(kind: str, content: str) -> bool:
    if COMMAND.search(content):
        return kind != "dollars" or not (content[0].isdigit() and content[-1] == " ")
    match kind:
        case "dollars":
            is_padded = content[0] == " " or content[-1] == " "
            is_padded_evenly = content[0] == content[-1] and bool(OPERATOR.search(content))
            return not PROSE.search(content) and (not is_padded or is_padded_evenly)
        case "brackets":  # Markdown also escapes plain brackets in this way.
            return bool(OPERATOR.search(content))
        case "display":  # Restaurants are priced from $$ to $$$.
            return bool(OPERATOR.search(content)) or not PROSE.search(content)
    return True
