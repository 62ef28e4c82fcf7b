"""Reads numbers, dates and units in the languages that have no lexicon, by Unicode's locale data (CLDR)."""
