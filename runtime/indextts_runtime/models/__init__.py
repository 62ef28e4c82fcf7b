"""Holds one module for each Triton model, which checks a call's tensors and hands them to a stage.

Every exported repository imports these classes by name, so their paths must not change.
"""
