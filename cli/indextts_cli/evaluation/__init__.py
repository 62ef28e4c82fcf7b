"""The parts of the `evaluate` command, which has a server speak a list of sentences and scores the speech."""

from pathlib import Path

DEFAULT_SENTENCES = Path(__file__).with_name("sentences.lst")
