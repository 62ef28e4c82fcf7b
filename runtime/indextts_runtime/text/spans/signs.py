"""Reads an expression's signs by the shape of the whole: beside an equals sign, a dash is a minus."""

import re

from .run import DASHES, LONGEST_TERM, Run
from .tokens import CURRENCIES, RELATIONS, Kind

SYMBOLS = {"==": "=", "===": "=", "<=": "≤", ">=": "≥", "!=": "≠", "!==": "≠", "&&": "∧", "||": "∨"}
ASSIGNMENTS = {"+=": "+", "-=": "minus", "*=": "×", "/=": "divided"}
FUNCTION_LETTERS = tuple("fghFPOT")
LARGEST_NAMED_DENOMINATOR = 12  # "Twenty one hundredths" could be 20/100 or 21/100.
PAUSE = ", "


def read_signs(run: Run) -> dict[int, str]:
    """Returns the words for each sign and bracket, by its place in the text. Other spans read the rest."""
    signs: dict[int, str] = {}
    operators = [0]  # This counts the operators of the run, and of each bracket that is open.
    opened: list[int] = []
    index_ends = set()  # After an index, as in `dp[i][j]`, another bracket is no factor.
    for at in run.places:
        if run[at].kind is Kind.OPEN:
            opened.append(at)
            operators.append(0)
        elif run[at].kind is Kind.CLOSE:
            first = opened.pop()
            is_named = run[first - 1].kind is Kind.WORD and run[first - 1].touches(run[first])
            is_named = is_named and run[first - 1].text.isascii()
            if is_named or run[first].text == "[" or first - 1 in index_ends:
                index_ends.add(at)
            signs |= _brackets(run, first, at, operators.pop() > 0, is_index=at in index_ends)
        elif words := _sign(run, at, opened[-1] if opened else 0):
            signs[run[at].start] = words
            operators[-1] += run[at].kind is Kind.SIGN and run.follows_term(at)
    return signs


def _sign(run: Run, at: int, bracket: int) -> str:
    """Returns a token's words, if it is a sign. It stands in the bracket that opens at `bracket`."""
    before, token, after = run.around(at)
    lexicon, text = run.lexicon, token.text
    if token.kind is Kind.FUNCTION and text.isascii():
        return f" {lexicon.table('functions')[text]} " if after.starts_math or run.is_formula else ""
    if text in ASSIGNMENTS:
        return lexicon.spaced(ASSIGNMENTS[text]) + lexicon.spaced("=")
    if text in RELATIONS and (text != "≈" or run.follows_term(at)):  # Alone, ≈ is only "about".
        return lexicon.spaced(SYMBOLS.get(text, text))
    if text == "|" and run[bracket - 1].text == "P":
        return lexicon.spaced("given")
    if text == "~" and before.text in ("(", "|") and after.kind is Kind.VARIABLE:
        return lexicon.spaced("¬")
    if token.kind is not Kind.SIGN:
        return f" {text} " if _is_unknown(run, at) else ""
    leans_right = before.kind is Kind.WORD and token.touches(after) and not before.touches(token)
    leans_right = leans_right and after.kind is not Kind.OPEN
    if text in DASHES and (not run.follows_term(at) or (leans_right and not run.follows_amount(at))):
        is_attached = token.touches(after) or before.kind in (Kind.SIGN, Kind.RELATION, Kind.OPEN)
        return lexicon.space + lexicon["-{}"].format("") if after.starts_math and is_attached else ""
    if text in DASHES and _is_punctuation(run, at):
        return PAUSE
    key = _operator(run, at)
    return key and lexicon.spaced(key)


def _is_unknown(run: Run, at: int) -> bool:
    """Tells whether a letter that could be a unit is none, as in `11h = 88`, whose result has no unit."""
    before, token, after = run.around(at)
    if after.text == "/" and run[at + 2].text in run.lexicon.table("units"):
        return False
    if not (re.fullmatch("[a-jl-z]", token.text) and before.touches(token) and run.is_unit(at)):
        return False
    is_result_bare = bool(run.relations) and run[run.places[-1]].kind is Kind.NUMBER
    is_result_bare |= after.text == "+" and run[at + 2].text.isdigit() and not run.term(at + 2, 1)  # 4s + 3
    return before.text[0].isdigit() and (is_result_bare or token.text in run.lone_letters)


def _operator(run: Run, at: int) -> str:
    """Returns the lexicon's key for a sign between two terms, or nothing if it is no operator."""
    before, token, after = run.around(at)
    is_binary = run.follows_term(at) and (run.precedes_term(at) or after.text in DASHES or run.is_formula)
    is_math = (before.ends_math or run.follows_amount(at)) and after.kind is not Kind.WORD
    is_math = is_math or run.joins_identifiers(at)
    if not is_binary or not (is_math or run.is_equation):
        return ""
    match token.text:
        case "-" | "–" | "−":
            return "minus" if token.text == "−" or _is_minus(run, at) else ""
        case "/" | "//":
            return _division(run, at)
        case "*" | "×" | "·" | "⋅" | "x" | "X":  # Outside an equation, it may be the "by" of a size.
            return "×" if run.is_equation else ""
        case "<" | ">":
            return token.text if is_math or run.is_formula else ""
        case ":":
            return "ratio" if is_math and before.ends_math and before.text != after.text else ""
        case "%":
            return "modulo" if is_math and not before.touches(token) else ""
    return token.text


def _is_minus(run: Run, at: int) -> bool:
    before, _, after = run.around(at)
    if not run.is_formula and _is_range(run, at):
        return False
    if not run.is_tight(at):
        return True
    if not run.lexicon.space and not (before.text + after.text).isascii():
        return not any(run.lexicon.ends_with(before.text, cue) for cue in ("hyphenated", "joining"))
    if after.kind is Kind.WORD and before.kind is Kind.NUMBER:  # a 5-year plan
        return False
    if before.kind is Kind.WORD and after.kind is Kind.NUMBER and run.follows_amount(at):
        return not before.text[0].isupper()  # 16 eggs-3 eggs, unlike 2 MiG-29s
    return Kind.WORD not in (before.kind, after.kind) or run.has_tight_operator


def _is_range(run: Run, at: int) -> bool:
    """Tells whether a dash joins rising numbers with no sum around them, as in `1 cup = 200-250 g`."""
    left, high = run.term(at, -1), run[at + 1]
    low = next((token.value for token in left if token.kind is Kind.NUMBER), high.value)
    has_variable = any(run[side].kind is Kind.VARIABLE and not run.is_unit(side) for side in (at - 1, at + 2))
    if run.may_be_negative or has_variable or not low < high.value:
        return False
    if run.is_tight(at) and run[at + 3].text == "10" and run[at + 4].text.startswith("^"):
        return run[at + 2].text in ("×", "x", "*") and run[at + 5].text == "/"  # 4-10 x 10^9/L
    if left[0].kind is Kind.WORD and left[0].text.isascii() and left[0].text[:3] != run[at + 2].text[:3]:
        return False  # 1 dollar - 85 cents
    has_unit = run[at + 2].kind is Kind.WORD or run.is_unit(at + 2)
    edges = run[at - len(left) - 1], run[at + len(run.term(at, 1)) + 1]
    if all(edge.kind in (Kind.RELATION, Kind.STOP) for edge in edges):
        return has_unit or run.is_tight(at) or not high.text.replace(".", "").isdigit()
    return has_unit and run.is_tight(at) and not run.has_tight_operator


def _is_punctuation(run: Run, at: int) -> bool:
    """Tells whether a dash only parts an equation from a heading before it or a remark after it."""
    before, _, after = run.around(at)
    if run.is_formula or not run.relations or run.is_tight(at):
        return False
    if at > run.relations[-1]:
        follows_a_result = run.signs[0] < run.relations[-1]
        is_remark = follows_a_result or run.lexicon.is_word(after.text.lower(), "opener")
        return is_remark and (before.ends_math or run.follows_amount(at)) and after.kind is Kind.WORD
    if at != run.signs[0] or at > run.relations[0] or not after.starts_math:
        return False
    has_heading = before.kind is Kind.NUMBER and run.lexicon.is_word(run[at - 2].text.lower(), "heading")
    names_a_variable = after.kind is Kind.VARIABLE and at + 2 == run.relations[0]
    return has_heading or (names_a_variable and not before.ends_math and not run.follows_amount(at))


def _division(run: Run, at: int) -> str:
    """A slash divides, unless it is part of a fraction or of a rate."""
    before, _, after = run.around(at)
    lexicon, is_tight = run.lexicon, run.is_tight(at)
    if is_tight and before.text.isdigit() and after.text.isdigit() and run[at - 2].text != "/":
        is_named = after.value <= LARGEST_NAMED_DENOMINATOR or not lexicon.space
        return "" if is_named and 0 < before.value < after.value else "divided"
    is_magnitude = before.text.startswith("^") and run[at - 2].text.endswith("10")
    if is_magnitude and is_tight and after.text in lexicon.table("units"):
        return ""  # 10^9/L
    has_unit = before.kind is Kind.WORD or run.is_unit(at - 1) or before.text[0] in CURRENCIES
    ends_with_another_unit = run.is_unit(at + 2) and before.text != run[at + 2].text and not run[at + 3].text
    if has_unit and is_tight and ends_with_another_unit:
        return ""  # 20 mg/100 ml
    if has_unit and after.kind in (Kind.WORD, Kind.VARIABLE):
        is_counted, units = run.follows_amount(at), lexicon.table("units")
        if after.text in units and (is_counted or before.text in units):
            return ""  # This is one unit, such as km/h, and has its own name.
        is_noun = after.kind is Kind.WORD and (lexicon.space or len(after.text) == 1)
        has_cue = lexicon.is_word(after.text.lower(), "rate")
        if (has_cue and (is_counted or is_tight)) or (is_noun and is_counted and is_tight):
            return "per"
    has_bracket = before.kind is Kind.CLOSE or after.kind is Kind.OPEN
    is_algebra = is_tight and Kind.VARIABLE in (before.kind, after.kind) and not has_unit
    return "fraction bar" if has_bracket or is_algebra else "divided"


def _brackets(run: Run, first: int, last: int, has_operator: bool, is_index: bool) -> dict[int, str]:
    """Reads a group of terms as a pause at each end, with any "of" or "times" that its place implies."""
    before, opening, inside = run.around(first)
    lexicon, lead = run.lexicon, PAUSE if has_operator else " "
    if _is_function(run, first, last, has_operator):
        lead = lexicon.spaced("of")
    elif (
        before.touches(opening)
        and before.ends_math
        and (inside.kind not in (Kind.WORD, Kind.STOP) or (last == first + 4 and run[first + 2].text == "+"))
        and (opening.text == "(" or run.relations)
        and not is_index
    ):
        lead = lexicon.spaced("×") + ("" if before.kind is Kind.CLOSE else lead)
    elif not has_operator and run[last - 1].kind is Kind.WORD:
        return {}  # This is a remark on a term, as in `5 (apples) + 3`.
    elif before.kind not in (Kind.SIGN, Kind.STOP) or before.text in ("/", ""):
        lead = " "
    closing, after = run[last], run[last + 1]
    end = PAUSE if has_operator and after.text else " "
    has_factor = has_operator and after.kind is Kind.NUMBER and closing.touches(after)  # (n - 1)9
    return {opening.start: lead, closing.start: end + lexicon.spaced("×") if has_factor else end}


def _is_function(run: Run, first: int, last: int, has_operator: bool) -> bool:
    """Tells whether a bracket holds an argument. Any letter takes one in v(t), but few do in f(x + 1)."""
    name = run[first - 2] if run[first - 1].text.startswith("^") else run[first - 1]
    if name.kind is Kind.FUNCTION:
        return name.text.isascii()
    if not (run[first - 1].touches(run[first]) and re.fullmatch(r"[A-Za-zΑ-ω](?:\d*|'+)", name.text)):
        return False
    has_comma = any(run[at].text == "," for at in range(first, min(last, first + LONGEST_TERM)))
    is_raised = run[last + 1].text.startswith("^")  # P(1 + r)^n
    is_usual = name.text in FUNCTION_LETTERS and not is_raised
    return is_usual or has_comma or len(name.text) > 1 or not has_operator
