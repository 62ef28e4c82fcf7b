"""Writes subtitles and word times."""
