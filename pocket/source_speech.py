"""Writes the test sentences as the training speech says them, to compare the model with."""

from pathlib import Path

import numpy as np

from indextts_cli.evaluation.cases import read_cases
from indextts_client.audio.formats import AudioFormat
from indextts_client.audio.writer import encode
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.tokenize.byte_pairs import BytePairs

from .corpus import SERVED_TOKENS, Corpus

SENTENCES = Path(__file__).with_name("sentences.lst")


def write_wav(path: Path, samples: np.ndarray) -> None:
    path.write_bytes(encode(samples, SAMPLE_RATE, AudioFormat("wav")))


def write_source_speech(corpus: Corpus, checkpoint: Path, folder: Path) -> None:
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
