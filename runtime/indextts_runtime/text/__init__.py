"""Turns typed text into segments of token ids. `frontend.TextPreparer` is the entry point.

`markup` is parsed first. `normalize` applies the glossary, and has the `spans` that are not plain words read,
with the words and cues of a `lexicon`. `segment` cuts the result, and `tokenize` encodes it. Every step works
on a `traced.TracedText`, so that each segment can be traced back to the text as it was typed.
"""
