"""Turns typed text into segments of token ids. `frontend.TextPreparer` is the entry point.

A text is split at its `breaks`, rewritten as it should be spoken by the `normalizer`, cut into `segments`,
and encoded by a `tokenizer`. The other modules are steps of the normaliser, or the two tokenizers. Every step
works on a `traced.TracedText`, so that each segment can be traced back to the text as it was typed.
"""
