"""The Triton models, as plain Python: named tensors in, named tensors out.

Every exported repository imports these classes by name, so their paths must not change.
"""
