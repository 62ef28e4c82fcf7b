"""Checks and times each installed engine on this machine's GPU. It needs no Triton and no network.

docs/operate/gpu-check.md is the manual. `run` starts each part in a process of its own (`part_process`).
"""
