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

from ..traced import TracedText
from .elements import CELL_END, PARAGRAPH_END, Words

MAX_NESTING = 40
FRONT_MATTER = re.compile(r"---\n[a-z_-]+:")  # Without a key, the text merely starts with a rule.
LINK_DEFINITION = re.compile(r"\[[^\]\n]+\]: *<?(?:[a-z]+:|www\.|[./#])")  # Unlike `[Note]: important`.
AFTER_LINK_TEXT = re.compile(r"[^\]]{0,8}\](?:\((?:[^()]|\([^()]*+\))*+\)|\[[^\]]*+\])?")
LANGUAGE_NAME = re.compile(r"[A-Za-z0-9+#.-]*")
MENTIONED_TAG = re.compile(
    r"(?:\btag|\belement|标签) ?</?\w+>(?!\w)|(?<!\w)</?\w+> ?(?:tags?\b|elements?\b|标签)"
)
BRACKETS_IN_CODE = str.maketrans("[]", "()")  # An index is no citation.


class TooDeep(Exception):
    """The parser would leave out text that is nested so deeply."""


def read_markdown(source: TracedText, words: Words) -> None:
    parser = _parser(has_front_matter=bool(FRONT_MATTER.match(source.text)))
    _Walker(source, words, parser).walk()


@cache
def _parser(has_front_matter: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable(["table", "strikethrough"])
    # Indented text is prose far more often than code. Addresses and entities are read later.
    parser.disable(["code", "autolink", "entity", "text_join"])
    parser.block.ruler.at("reference", _link_definition)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    return parser.use(front_matter_plugin) if has_front_matter else parser


def _link_definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    has_address = LINK_DEFINITION.match(state.src, state.bMarks[line] + state.tShift[line])
    return bool(has_address) and reference(state, line, end_line, silent)


class _Walker:
    def __init__(self, source: TracedText, words: Words, parser: MarkdownIt) -> None:
        self._source, self._words, self._parser = source, words, parser
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._position = self._block_end = 0

    def walk(self) -> None:
        for token in self._parser.parse(self._source.text):
            if token.level >= MAX_NESTING - 1:
                raise TooDeep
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
                for line in token.content.translate(BRACKETS_IN_CODE).split("\n"):
                    words.add(self._find(line))
                    words.add_own("\n")
                words.add_own("\n")
            case "list_item_open" if token.info:
                words.add(self._find(token.info))
                words.add_own(", " if len(token.info) <= 3 else ". ")  # A longer number is a year.
            case "blockquote_open" if re.match(r"> ?\d[^\n]{0,20}\s*$", self._rest_of_block()):
                words.add(self._find("> "))  # This is a comparison.
            case "footnote_reference_open":
                self._find(f"[^{token.meta['label']}]")
            case "th_open" | "td_open":
                words.add_own(CELL_END)
            case "tr_close":
                # The parser drops a row's extra cells.
                words.add(self._find(self._rest_of_block().strip("\n *_`~|")))
                words.add_own(PARAGRAPH_END)
            case "paragraph_close" | "heading_close":
                words.add_own(PARAGRAPH_END)

    def _inline(self, tokens: Sequence[Token]) -> None:
        for token in tokens:
            match token.type:
                case "text" | "text_special":
                    self._words.add(self._find(token.content))
                case "code_inline":
                    self._words.add(self._find(token.content.translate(BRACKETS_IN_CODE)))
                case "softbreak" | "hardbreak":
                    self._words.add_own("\n")
                case "s_close" if re.match(r"~~ [*_]*[$€£¥]?\d", self._rest_of_block()):
                    self._words.add_own(",")  # An old price must not run into the new one.
                case "html_inline":
                    tag = self._find(token.content)
                    start = self._position - len(tag.text)
                    around = self._source.text[max(0, start - 9) : self._position + 9]
                    self._words.add(tag) if MENTIONED_TAG.search(around) else self._words.add_markup(tag)
                case "footnote_ref":
                    self._find(f"[^{token.meta['label']}]")
                case "image" | "link_close":
                    self._inline(token.children or [])
                    if target := AFTER_LINK_TEXT.match(self._source.text, self._position):
                        self._position = target.end()
                    self._words.add_own(" " if self._rest_of_block()[:1].isdigit() else "")

    def _rest_of_block(self) -> str:
        return self._source.text[self._position : self._block_end]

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
