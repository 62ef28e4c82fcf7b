"""Holds the GPU kernels, written in OpenAI's Triton, and the plain torch operators that they stand in for.

`operators.py` has the plain forms, and needs only torch. Each kernel has a module of its name.
"""
