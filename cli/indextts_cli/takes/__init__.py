"""Keeps what `batch` and `dub` have spoken, and gives each line its take again, through any edit.

`planning.Plan` is the entry point. docs/use/takes.md has the rules and the formats.
"""
