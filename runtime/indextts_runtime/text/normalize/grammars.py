"""Reads expressions with the text normalisation grammars: wetext's, and NeMo's where that is installed."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from ..nemo import NemoGrammars, NotReady

# NeMo reads these languages, and at most this many expressions of one request. Its Spanish takes tens of
# milliseconds for each expression, while every other request waits.
MAX_NEMO_CALLS = {"es": 200, "ar": 20_000}


class Grammars:
    """Gives one request the grammars, bounds its use of NeMo's, and warns it when one is missing."""

    def __init__(self, nemo: NemoGrammars, warnings: list[str]) -> None:
        self._nemo = nemo
        self._warnings = warnings
        self._nemo_calls = 0

    def read(self, language: str, expression: str) -> str | None:
        """Returns the expression in words, or None if no grammar can read all of it."""
        grammar = self._load(language)
        if grammar is None:
            return None
        if language in MAX_NEMO_CALLS:
            self._nemo_calls += 1
            if self._nemo_calls > MAX_NEMO_CALLS[language]:
                self._warnings.append("text has so many numbers that the last are read plainly")
                return None
        try:
            words = grammar(expression)
        except (AssertionError, RuntimeError):  # This is how wetext says that nothing matched.
            return None
        return words if words and not re.search(r"[\d:/]", words) else None

    def _load(self, language: str) -> Callable[[str], str] | None:
        """Returns the language's grammar, or adds a warning and returns None if it is not ready."""
        if language not in MAX_NEMO_CALLS:
            return _wetext(language)
        try:
            return self._nemo.get(language)
        except NotReady as reason:
            self._warnings.append(
                f"some numbers in lang '{language}' are read more plainly than they could be: {reason}"
            )
            return None


@cache
def _wetext(language: str) -> Callable[[str], str]:
    from wetext import Normalizer  # It is imported here, because the import reads every grammar.

    return lru_cache(4096)(Normalizer(lang=language, operator="tn").normalize)
