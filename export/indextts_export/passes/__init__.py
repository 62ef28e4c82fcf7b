"""Transforms a plain network into the graph that an engine runs.

A network is lowered to the engine's operators, cast to a number format, and traced. An ONNX graph is then
rewritten for speed, and saved.
"""
