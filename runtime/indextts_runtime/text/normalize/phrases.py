"""Finds the longest of many phrases at every place of a text, in time that is linear in both."""

from collections import deque
from collections.abc import Iterable, Sequence

ROOT = 0


class Phrases:
    """An Aho-Corasick automaton over tokens. It reads backwards, so it finds a phrase where that starts."""

    def __init__(self, phrases: Iterable[Sequence[str]]) -> None:
        self._children: list[dict[str, int]] = [{}]
        self._lengths = [0]  # Each state has the length of the longest phrase that is complete there.
        for phrase in phrases:
            state = ROOT
            for token in reversed(phrase):
                if token not in self._children[state]:
                    self._children[state][token] = len(self._children)
                    self._children.append({})
                    self._lengths.append(0)
                state = self._children[state][token]
            self._lengths[state] = len(phrase)
        self._fallbacks = [ROOT] * len(self._children)
        waiting = deque(self._children[ROOT].values())
        while waiting:
            state = waiting.popleft()
            for token, child in self._children[state].items():
                self._fallbacks[child] = fallback = self._next(self._fallbacks[state], token)
                self._lengths[child] = self._lengths[child] or self._lengths[fallback]
                waiting.append(child)

    def longest(self, tokens: Sequence[str]) -> list[int]:
        """Returns, for each token, how many tokens the longest phrase that starts there has, or 0."""
        lengths, state = [], ROOT
        for token in reversed(tokens):
            state = self._next(state, token)
            lengths.append(self._lengths[state])
        return lengths[::-1]

    def _next(self, state: int, token: str) -> int:
        while state != ROOT and token not in self._children[state]:
            state = self._fallbacks[state]
        return self._children[state].get(token, ROOT)
