"""Writes emotion vectors by the names of their weights."""

from indextts_runtime.emotion.from_text import ENGLISH


def vector(**weights):
    return [weights.get(name, 0) for name in ENGLISH]
