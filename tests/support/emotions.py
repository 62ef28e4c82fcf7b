"""Writes emotion vectors by the names of their weights."""

from indextts_protocol.table import EMOTIONS


def vector(**weights):
    return [weights.get(name, 0) for name in EMOTIONS]
