"""A reader for each format of subtitles, and the rules that find what is said in what is shown.

`bulk/cues.py` is the entry point.
"""
