"""Text that remembers, through every rewrite, which typed character each of its own came from."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Rewrite = str | Callable[[re.Match[str]], str]  # A template, as for `re.sub`, or a function.
Rule = tuple[re.Pattern[str], Rewrite]


@dataclass(frozen=True)
class TracedText:
    """Characters with one origin, such as the words of a number, belong together."""

    text: str
    origins: list[int]  # For each character, a position in the typed text. They never decrease.

    @classmethod
    def typed(cls, text: str) -> "TracedText":
        return cls(text, list(range(len(text))))

    @classmethod
    def join(cls, parts: Iterable["TracedText"]) -> "TracedText":
        parts = list(parts)
        return cls("".join(part.text for part in parts), [at for part in parts for at in part.origins])

    def __getitem__(self, span: slice) -> "TracedText":
        return TracedText(self.text[span], self.origins[span])

    def replace(self, pattern: re.Pattern[str], rewrite: Rewrite) -> "TracedText":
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
        text = self
        for pattern, rewrite in rules:
            text = text.replace(pattern, rewrite)
        return text

    def bind(self, pattern: re.Pattern[str]) -> "TracedText":
        """Gives one origin to each match, and to whatever belongs with its end."""
        origins = self.origins.copy()
        done = 0
        for match in pattern.finditer(self.text):
            start = match.start()
            end = bisect_right(self.origins, self.origins[match.end() - 1], match.end())
            fresh = max(start, done)  # So that many matches in one long expression stay linear.
            origins[fresh:end] = [origins[start]] * (end - fresh)
            done = end
        return TracedText(self.text, origins)

    def recase(self, change: Callable[[str], str]) -> "TracedText":
        """A letter may become several, as ß does in upper case."""
        pairs = zip(self.text, self.origins, strict=True)
        return TracedText(change(self.text), [origin for letter, origin in pairs for _ in change(letter)])


def rules(*pairs: tuple[str, Rewrite]) -> list[Rule]:
    return [(re.compile(pattern), rewrite) for pattern, rewrite in pairs]
