"""Readies a repository for its device, and refuses one whose engines compute the wrong thing there.

`launch` starts a process that runs `first_start`, which has a process for each model run `model_check`.
`served_shapes` makes the inputs of that check, and `records` keeps the verdicts.
"""
