"""A span with its neighbourhood, and the base of the classes that a span can have."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..lexicon import LANGUAGES, Lexicon
from ..markup.inserts import Insert
from .expressions import Expressions

REACH = 60  # A cue counts within so many characters.
END = r"(?!\d|[.,:/]\d)"  # This keeps a form from ending inside a longer number.


@dataclass
class Span:
    """A match of a class's form. `previous` is the span that was read before it."""

    match: re.Match[str]
    lexicon: Lexicon
    kind: "SpanClass"
    previous: "Span | None"
    insert: Insert | None  # This is what the markup set aside at the span's start.
    expressions: Expressions
    grammar: Callable[[str], str | None]  # It returns an expression in words, or None if it cannot read it.
    read_text: Callable[[str], str]  # It reads every span of a short text.
    read_formula: Callable[[str], str]  # It does so for a text that is known to be mathematics.

    def __getitem__(self, group: int | str) -> str:
        return self.match[group] or ""

    @property
    def language(self) -> str:
        return self.lexicon.code

    @property
    def before(self) -> str:
        return self.match.string[max(0, self.match.start() - REACH) : self.match.start()]

    @property
    def after(self) -> str:
        return self.match.string[self.match.end() : self.match.end() + REACH]

    def follows_pattern(self, pattern: str) -> bool:
        """Tells whether the text before it ends with this pattern."""
        return bool(re.search(f"(?:{pattern})\\Z", self.before))

    def precedes_pattern(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.after))

    def follows_cue(self, *cues: str) -> bool:
        """Tells whether a word of any of the cues comes before it, with only marks and link words between."""
        leads = self.lexicon.leads(self.before)
        return any(self.lexicon.ends_with(lead, cue) for cue in cues for lead in leads)

    def directly_follows_cue(self, *cues: str) -> bool:
        return any(self.lexicon.ends_with(self.before.lower().rstrip(" "), cue) for cue in cues)

    def precedes_cue(self, *cues: str) -> bool:
        return any(self.lexicon.starts_with(self.after.lower().lstrip(" "), cue) for cue in cues)

    def is_near_cue(self, cue: str) -> bool:
        reach = REACH if self.lexicon.space else REACH // 2
        return self.lexicon.contains(f"{self.before[-reach:]} {self.after[:reach]}".lower(), cue)

    def joined_to(self, *kinds: "type[SpanClass]", by: str = " ?") -> bool:
        """Tells whether the span before is of one of these classes, with only the pattern `by` between."""
        if not self.previous or not isinstance(self.previous.kind, kinds):
            return False
        gap = re.compile(by).fullmatch(self.match.string, self.previous.match.end(), self.match.start())
        return bool(gap)

    @property
    def precedes_a_plural(self) -> bool:
        """Tells whether the next word looks like a plural noun, which a number before it would count."""
        is_excepted = self.precedes_cue("not_plural", "not_noun")
        return self.precedes_cue("plural") or (self.precedes_pattern(r" [a-zá-ú]+s\b") and not is_excepted)

    @property
    def is_bracketed(self) -> bool:
        return self.follows_pattern("[(（〔]") and self.precedes_pattern("[)）〕]")

    @property
    def is_in_arithmetic(self) -> bool:
        return self.match.start() in self.expressions


class SpanClass:
    """One kind of span. The first class whose form matches and which `fits` reads the span."""

    languages: tuple[str, ...] = LANGUAGES
    pattern = ""  # This is verbose. A form that depends on the language overrides `form`.

    def form(self, lexicon: Lexicon) -> str:
        return self.pattern

    def fits(self, span: Span) -> bool:
        return True

    def read(self, span: Span) -> str:
        raise NotImplementedError


class Numeric(SpanClass):
    """A class whose spans can be the ends of a range."""
