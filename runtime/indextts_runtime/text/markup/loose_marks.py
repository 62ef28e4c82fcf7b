"""Reads the layout that no parser knows: citation marks, typed bullets, wrapped lines and cut-off markup."""

import re
import unicodedata

from ..lexicon import LANGUAGES, lexicon_of
from ..traced import TracedText, rules
from .inserts import NO, YES

WRAPPED_WIDTH = 60  # A line this wide was probably ended by the margin, and not by its writer.
LINE_END = re.compile(r"\n\s*")
ENDS_IN_PUNCTUATION = re.compile(r"""[-.,:;!?…。，、；！？،؛؟—]["'”’」』)）\]]*$""")
LETTER = r"[^\W\d_\u3040-\u9fff]"  # Chinese and Japanese break a word without a hyphen.
LINE_END_HYPHEN = rf"(?<={LETTER})[-‐] ?\n *+(?=(?P<rest>{LETTER}++)(?:(?P<more>-\w)|(?P<later> \w+-))?)"
TICKS, CROSSES = "✅✓✔☑√○◯⭕", "❌✗✘✖❎☒×✕"
CITATION = re.compile(
    r"""
      (?<=\S) (?P<space>[ ])?
      (?: (?: (?<=\]) (?: [-–] | ,[ ] ) )?
          [\[【] [1-9]\d{0,2} (?P<more> (?: [,，–-] [ ]? \d{1,3} ){1,9} )? [\]】] ){1,20}+
    | 【 [\d:]{1,9} † [^】\n]{0,80} 】
    | \[ (?: citation[ ]needed | edit | note[ ]\d+ | 注[ ]?\d+ | 来源请求 ) \]
    | (?: (?<=[a-z]{5}) | (?<=[.,;。，”]) ) [¹²³⁴-⁹][⁰¹²³⁴-⁹]?
    """,
    re.VERBOSE,
)


def _unless_spoken(mark: re.Match[str]) -> str:
    """Keeps brackets that hold an index, an interval or an option, as in `a[1]`, `[1, 2]` or `press [1]`."""
    before = mark.string[max(0, mark.start() - 20) : mark.start()].lower()
    after = mark.string[mark.end() : mark.end() + 1]
    if mark[0].lstrip(" ,-–")[0] in "[【" and mark[0][-2].isdigit():
        is_index = re.search(
            r"(?<![a-z])[a-z]$|[_=∈:：\[]$|\],$|(?:\w[._]|[=(\[] ?)[a-z]{2,}$|(?<!\d)\]$", before
        )
        is_index = is_index or re.match(r"\.[a-z]| ?=", mark.string[mark.end() : mark.end() + 2])
        is_after_a_word = mark["space"] and before[-1] not in ".,;。”"
        is_in_the_open = is_after_a_word and (mark["more"] or after not in ".,;。，\n")
        has_cue = any(lexicon_of(code).ends_with(before, "bracketed") for code in LANGUAGES)
        if is_index or is_in_the_open or has_cue:
            return mark[0]
    return " " if before[-1:].isdigit() and after.isdigit() else ""


def _line_end_hyphen(hyphen: re.Match[str]) -> str:
    """Joins a word that the margin broke. A compound, such as well-known, keeps its hyphen."""
    first = re.split(r"[^\w-]", hyphen.string[max(0, hyphen.start() - 30) : hyphen.start()])[-1].lower()
    rest = hyphen["rest"]
    if rest in ("and", "or", "to") and hyphen["later"]:  # pre- and post-war
        return hyphen[0]
    is_compound = "-" in first or hyphen["more"] or lexicon_of("en").is_word(first, "compound")
    return "-" if is_compound or rest.istitle() else ""


def _answer(tick: re.Match[str]) -> str:
    return YES if tick[0].strip() in TICKS else NO


def _stray_mark(mark: re.Match[str]) -> str:
    around = mark.string[mark.start() - 1 : mark.start()] + mark.string[mark.end() : mark.end() + 1]
    return " " if around.isdigit() else ""


# These are a terminal's colours, movements, titles and links, and a soft hyphen that ended its line.
UNPRINTED = rules(
    (r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]|\x1b\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\x1b[()][A-Z0-9]", ""),
    (r"\xad\r?\n *+(?=\w)", ""),
)
BROKEN_WORDS = rules((LINE_END_HYPHEN, _line_end_hyphen))
CITATIONS = rules((CITATION, _unless_spoken))
# A tick that fills a table's cell, or follows a colon, is an answer.
TICKS_AS_ANSWERS = rules((rf"(?m)(?<=[|:：]) {{0,3}}[{TICKS}{CROSSES}](?= *+(?:\||$))", _answer))
VENDOR_TAG = r"</?[a-z]++:[a-z-]++(?: [a-z:]++=[^<>\n]*+)?/?>", ""  # This is a vendor's own SSML.
RULE = r"(?m)^[-=*_|: ]{3,}+$", "\n"
BULLET = r"(?m)^ *+(?:[•·‣・] *+|[-*+] ++)", "\n\n"
CHECK_BOX = r"(?m)^\[[ xX]\] ", ""
# A backtick or a double tilde that has lost its partner is silent. Asterisks are left to the operators.
STRAY_MARK = r"~~+|`|\\(?=[^\w\s])", _stray_mark
AFTER_CLEANING = rules(
    (" {2,}", " "),
    ("∗", "*"),
    (r"(?<![A-Za-z/+])\+/-(?!-)|(?<=[ (])\+-(?= ?\d)", "±"),  # Markdown has made +- of +\-.
    (r"([×x*] ?10)(9|12)(?=/L)", r"\1^\2"),  # a blood count whose power is no longer raised
    (r"(?<![A-Za-z|])(?:\|\||[∥‖])([^\s|∥‖][^|∥‖\n]{0,20})(?<! )(?:\|\||[∥‖])", lambda norm: f"|{norm[1]}|"),
    (
        r"""(?<![A-Za-z\\"'“`(])(?<![A-Za-z]:)(?:\\n)++(?![a-z])""",
        "\n",
    ),  # a line end that was escaped once too often
    (r"[(（]\*?[≥≤≧≦∩=^><][ _.ω▽-][≥≤≧≦∩=^><]\*?[)）]|\^[_.-]?\^", " "),  # a face, such as ^_^
    VENDOR_TAG,
    RULE,
    BULLET,
    CHECK_BOX,
    (
        r"(?m)^ *+(\d{1,3})(?:\)|\.(?! [a-zà-ÿşğı])) +(?=\S)",
        r"\n\n\1, ",
    ),  # a list item's number, which is spoken
    (
        r"(?m)^ *+\|(?![^ |][^|\n]{0,20}\| ?[=<>≤≥+])|(?<![\w)])\| *+$",
        "\n\n",
    ),  # a table's edge, unlike |x| = 5
    STRAY_MARK,
)


def mark_line_ends(text: TracedText) -> TracedText:
    """Joins wrapped lines. A line that ends a thought gets a full stop, and keeps its line feed."""
    return text.replace(LINE_END, _line_end)


def _line_end(gap: re.Match[str]) -> str:
    before = gap.string[max(0, gap.start() - WRAPPED_WIDTH) : gap.start()].rpartition("\n")[2]
    following = gap.string[gap.end() : gap.end() + 1]
    width = sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in before)
    is_wrapped = gap[0].count("\n") == 1 and (following.islower() or width >= WRAPPED_WIDTH)
    if is_wrapped or not following:
        return " " if following else ""
    return "\n" if ENDS_IN_PUNCTUATION.search(before.rstrip(" *")) else ".\n"
