"""Compares exported graphs with the plain networks, and chooses the layers that must stay in float32.

A rehearsal speaks one sentence, which gives each graph real inputs for its reference cases.
"""
