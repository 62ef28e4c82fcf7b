"""Writes the test sentences as the training speech says them, to compare the model with."""

from pathlib import Path

import numpy as np

from indextts_cli.evaluation.cases import read_cases
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.tokenize.byte_pairs import BytePairs

from .corpus import SERVED_TOKENS, Corpus
from .speech import write_wav

SENTENCES = Path(__file__).with_name("sentences.lst")


def write_sources(corpus: Corpus, checkpoint: Path, folder: Path) -> None:
    """Writes a WAV file for each sentence, and a copy of `sentences.lst` that names those files."""
    preparer = TextPreparer(
        BytePairs(checkpoint / "multilingual_zh_ja_yue_char_del.tiktoken"), SERVED_TOKENS, {}
    )
    folder.mkdir(exist_ok=True)
    lines = []
    for case in read_cases(SENTENCES, []):
        assert case.voice
        (segment,) = preparer.prepare(case.text, "en", SERVED_TOKENS, normalize=True).segments
        tokens = segment.ids[2:-1]  # This leaves out the start id, the language tag and the stop id.
        codes = corpus.codes(tokens, case.voice.stem)
        write_wav(folder / f"{case.name}.wav", corpus.sound(np.array(codes)))
        lines.append(f"{case.name}||{case.voice.resolve()}|{case.text}|{case.name}.wav\n")
    (folder / SENTENCES.name).write_text("".join(lines), encoding="utf-8")
