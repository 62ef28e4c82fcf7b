"""Rewrites typed text as it is said: the glossary, the spans' readings, symbols and grammars."""
