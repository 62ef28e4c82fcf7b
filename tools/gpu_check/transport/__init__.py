"""Serves a repository as Triton does, one process for each model, with pipes in place of Triton.

Each process runs the repository's own model.py, and so the real adapter, the real models and their threads.
"""
