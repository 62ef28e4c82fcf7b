"""Tracks, through every rewrite of a text, which typed character each of its characters came from."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

Rewrite = str | Callable[[re.Match[str]], str]  # It is a template or a function, as for `re.sub`.
Rule = tuple[re.Pattern[str], Rewrite]


@dataclass(frozen=True)
class TracedText:
    """Holds a text and the origin of each character, which is a position in the typed text.

    Characters with the same origin, such as the words of a number, form one expression and belong together.
    """

    text: str
    origins: list[int]  # They never decrease.

    @classmethod
    def typed(cls, text: str) -> "TracedText":
        """Starts tracing a text, in which each character is its own origin."""
        return cls(text, list(range(len(text))))

    @classmethod
    def join(cls, parts: Iterable["TracedText"]) -> "TracedText":
        parts = list(parts)
        origins = [origin for part in parts for origin in part.origins]
        return cls("".join(part.text for part in parts), origins)

    def __getitem__(self, span: slice) -> "TracedText":
        return TracedText(self.text[span], self.origins[span])

    def between(self, start: int, end: int, most: int | None = None) -> "TracedText":
        """Returns the characters that come from these typed places, or the first `most` of them."""
        first, last = bisect_left(self.origins, start), bisect_left(self.origins, end)
        return self[first : last if most is None else min(last, first + most)]

    def trimmed(self) -> "TracedText":
        return self[: len(self.text.rstrip())]

    def in_order(self) -> "TracedText":
        """Raises each origin that is lower than the one before it."""
        return TracedText(self.text, list(accumulate(self.origins, max)))

    def moved(self, distance: int) -> "TracedText":
        return TracedText(self.text, [origin + distance for origin in self.origins])

    def replace(self, pattern: re.Pattern[str], rewrite: Rewrite) -> "TracedText":
        """Works like `re.sub`. Every character of a replacement gets the origin of the match's start."""
        parts: list[str] = []
        origins: list[int] = []
        done = 0
        for match in pattern.finditer(self.text):
            replacement = match.expand(rewrite) if isinstance(rewrite, str) else rewrite(match)
            if replacement == match[0]:
                continue
            parts += [self.text[done : match.start()], replacement]
            origins += self.origins[done : match.start()] + [self.origins[match.start()]] * len(replacement)
            done = match.end()
        return TracedText("".join(parts) + self.text[done:], origins + self.origins[done:])

    def apply(self, rules: Iterable[Rule]) -> "TracedText":
        """Applies each rule to the result of the one before."""
        text = self
        for pattern, rewrite in rules:
            text = text.replace(pattern, rewrite)
        return text

    def merge_origins(self, pattern: re.Pattern[str]) -> "TracedText":
        """Makes each match one expression, together with the rest of any expression that it ends in."""
        origins = self.origins.copy()
        done = 0
        for match in pattern.finditer(self.text):
            start = match.start()
            end = bisect_right(self.origins, self.origins[match.end() - 1], match.end())
            # Skipping what is merged already keeps many matches in one long expression linear in time.
            first = max(start, done)
            origins[first:end] = [origins[start]] * (end - first)
            done = end
        return TracedText(self.text, origins)

    def recase(self, change: Callable[[str], str]) -> "TracedText":
        """Changes the letter case. A letter may become several, as ß does in upper case."""
        pairs = zip(self.text, self.origins, strict=True)
        return TracedText(change(self.text), [origin for letter, origin in pairs for _ in change(letter)])


def rules(*pairs: tuple[str | re.Pattern[str], Rewrite]) -> list[Rule]:
    """Compiles the pattern of each pair, unless it is compiled already."""
    return [(re.compile(pattern), rewrite) for pattern, rewrite in pairs]
