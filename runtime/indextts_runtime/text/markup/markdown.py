"""Walks markdown-it's tokens, and finds each one's text again in the source, to keep its origin."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from indextts_protocol.text.silent import is_mentioned

from ...errors import InvalidInput
from ..traced import TracedText
from .elements import CELL_END, PARAGRAPH_END, Words
from .inserts import STAR, Inserts
from .notation import is_notation
from .tables import typed_cells

MAX_NESTING = 44  # A quote takes one level, and a list two.
ROW_OF_ARROWS = re.compile(r"(?m)^[> ]{8,}+$")  # This is an ornament, and not a quote within quotes.
FRONT_MATTER = re.compile(r"---\n[a-z_-]+:")  # Without a key, the text merely starts with a rule.
LINK_DEFINITION = re.compile(r"\[[^\]\n]+\]: *<?(?:[a-z]+:|www\.|[./#])")  # Unlike `[Note]: important`.
AFTER_LINK_TEXT = re.compile(r"[^\]]{0,8}\](?:\((?:[^()]|\([^()]*+\))*+\)|\[[^\]]*+\])?")
LANGUAGE_NAME = re.compile(r"[A-Za-z0-9+#.-]*")
COMPARISON = re.compile(r"> ?\d[^\n]{0,20}\s*+\Z")
NUMBERED_LINE = re.compile(r"(?m)^ *+\d++\. ++(\w++)")
BARE_TAG = re.compile(r"</?\w+>")
DIGIT = re.compile(r"\d")
NEW_PRICE = re.compile(r"~~ [*_]*+[$€£¥]?\d")
BRACKETS_IN_CODE = str.maketrans("[]", "［］")  # An index is no citation. These are made plain later.


class _Parser(MarkdownIt):
    """Takes any target for a link's. No target is used, and one that was refused would be read aloud."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


def read_markdown(source: TracedText, words: Words, inserts: Inserts) -> None:
    parser = _parser(has_front_matter=bool(FRONT_MATTER.match(source.text)))
    _Walker(source.replace(ROW_OF_ARROWS, ""), words, inserts, parser).walk()


@cache
def _parser(has_front_matter: bool) -> MarkdownIt:
    parser = _Parser("commonmark", {"maxNesting": MAX_NESTING}).enable(["table", "strikethrough"])
    # Indented text is prose far more often than code. Addresses and entities are read later.
    parser.disable(["code", "autolink", "entity", "text_join"])
    parser.block.ruler.at("reference", _link_definition)
    parser.block.ruler.at("table", typed_cells, {"alt": ["paragraph", "reference"]})
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    return parser.use(front_matter_plugin) if has_front_matter else parser


def _link_definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    has_address = LINK_DEFINITION.match(state.src, state.bMarks[line] + state.tShift[line])
    return bool(has_address) and reference(state, line, end_line, silent)


class _Walker:
    def __init__(self, source: TracedText, words: Words, inserts: Inserts, parser: MarkdownIt) -> None:
        self._source, self._words, self._inserts, self._parser = source, words, inserts, parser
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._position = self._block_end = 0
        # With no other item, a number before lower case may be an ordinal, as in the Turkish "3. kat".
        numbered = NUMBERED_LINE.findall(source.text)
        self._may_be_ordinal = len(numbered) == 1 and numbered[0].islower()

    def walk(self) -> None:
        for token in self._parser.parse(self._source.text):
            if token.level > MAX_NESTING - 3:  # Further in, the parser would leave text out.
                levels = MAX_NESTING - 4
                raise InvalidInput(
                    "text", f"may nest quotes and lists at most {levels} and {levels // 2} deep"
                )
            if token.map:
                self._position = max(self._position, self._line_starts[token.map[0]])
                self._block_end = self._line_starts[token.map[1]]
            self._block(token)

    def _block(self, token: Token) -> None:
        words = self._words
        match token.type:
            case "inline":
                self._inline(token.children or [])
            case "html_block":
                self._inline(self._parser.parseInline(token.content)[0].children or [])
                words.add_own(PARAGRAPH_END)
            case "fence":
                if LANGUAGE_NAME.fullmatch(token.info.strip()):
                    self._position = self._source.text.find("\n", self._position) + 1 or self._block_end
                else:
                    words.add(self._find(token.info))
                    words.add_own(PARAGRAPH_END)
                for line in token.content.split("\n"):
                    words.add(self._find_code(line))
                    words.add_own("\n")
                words.add_own("\n")
            case "list_item_open" if token.info:
                words.add(self._find(token.info))
                words.add_own(
                    ". " if len(token.info) > 3 or self._may_be_ordinal else ", "
                )  # 2020. is a year.
            case "blockquote_open" if self._is_next(COMPARISON):
                words.add(self._find("> "))
            case "footnote_reference_open":
                self._find(f"[^{token.meta['label']}]")
            case "cell":
                words.add_own(CELL_END)
            case "paragraph_close" | "heading_close" | "row_end":
                words.add_own(PARAGRAPH_END)

    def _inline(self, tokens: Sequence[Token]) -> None:
        for token in tokens:
            match token.type:
                case "text" | "text_special":
                    self._words.add(self._find(token.content))
                case "code_inline":
                    self._words.add(self._inline_code(token.content))
                case "softbreak" | "hardbreak":
                    self._words.add_own("\n")
                case "s_close" if self._is_next(NEW_PRICE):
                    self._words.add_own(",")  # An old price must not run into the new one.
                case "html_inline":
                    tag = self._find(token.content)
                    start = self._position - len(tag.text)
                    is_text = BARE_TAG.fullmatch(tag.text) and is_mentioned(
                        self._source.text, start, self._position
                    )
                    self._words.add(tag) if is_text else self._words.add_markup(tag)
                case "footnote_ref":
                    self._find(f"[^{token.meta['label']}]")
                case "image" | "link_close":
                    self._inline(token.children or [])
                    if target := AFTER_LINK_TEXT.match(self._source.text, self._position):
                        self._position = target.end()
                    self._words.add_own(" " if self._is_next(DIGIT) else "")

    def _is_next(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._source.text, self._position, self._block_end))

    def _inline_code(self, code: str) -> TracedText:
        found, typed = self._find_code(code), code.replace(STAR, "*")
        if not is_notation(typed):
            return found
        return self._inserts.add(found.origins[0], "notation", TracedText(typed, found.origins))

    def _find_code(self, code: str) -> TracedText:
        return TracedText(code.translate(BRACKETS_IN_CODE), self._find(code).origins)

    def _find(self, text: str) -> TracedText:
        """Returns the text with the origins of its next occurrence, and moves past that."""
        source = self._source
        if (start := source.text.find(text, self._position, self._block_end)) >= 0:
            self._position = start + len(text)
            return source[start : self._position]
        # The parser has changed some of its characters, such as a line feed inside a code span.
        origins = []
        for character in text:
            if character.isalnum() or not character.isascii():
                found = source.text.find(character, self._position, self._block_end)
                self._position = found + 1 or self._position
            origins.append(source.origins[max(0, min(self._position, len(source.text)) - 1)])
        return TracedText(text, origins)
