"""Text that remembers, through every rewrite, which typed character each of its own came from."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class TracedText:
    text: str
    origins: list[int]  # For each character, a position in the typed text.

    @classmethod
    def typed(cls, text: str) -> "TracedText":
        return cls(text, list(range(len(text))))

    def replace(self, pattern: re.Pattern[str], rewrite: Callable[[re.Match[str]], str]) -> "TracedText":
        parts: list[str] = []
        origins: list[int] = []
        done = 0
        for match in pattern.finditer(self.text):
            replacement = rewrite(match)
            parts += [self.text[done : match.start()], replacement]
            origins += self.origins[done : match.start()] + [self.origins[match.start()]] * len(replacement)
            done = match.end()
        return TracedText("".join(parts) + self.text[done:], origins + self.origins[done:])

    def recase(self, change: Callable[[str], str]) -> "TracedText":
        """A letter may become several, as ß does in upper case."""
        pairs = zip(self.text, self.origins, strict=True)
        return TracedText(change(self.text), [origin for letter, origin in pairs for _ in change(letter)])
