"""The test sentences as the training speech says them, to compare the model with."""

from pathlib import Path

import numpy as np

from indextts_client.evaluation.cases import read_cases
from indextts_runtime.text.byte_pairs import BytePairs
from indextts_runtime.text.frontend import TextPreparer

from .corpus import SERVED_TOKENS, Corpus
from .speech import write_wav

SENTENCES = Path(__file__).with_name("sentences.lst")


def write_sources(corpus: Corpus, checkpoint: Path, folder: Path) -> None:
    """Also writes `sentences.lst` again, with each line's recording."""
    writer = TextPreparer(
        BytePairs(checkpoint / "multilingual_zh_ja_yue_char_del.tiktoken"), SERVED_TOKENS, {}
    )
    folder.mkdir(exist_ok=True)
    lines = []
    for case in read_cases(SENTENCES, []):
        assert case.voice
        (segment,) = writer.prepare(case.text, "en", SERVED_TOKENS, normalize=True).segments
        codes = corpus.codes(segment.ids[2:-1], case.voice.stem)  # Without the marks and the language.
        write_wav(folder / f"{case.name}.wav", corpus.sound(np.array(codes)))
        lines.append(f"{case.name}||{case.voice.resolve()}|{case.text}|{case.name}.wav\n")
    (folder / SENTENCES.name).write_text("".join(lines), encoding="utf-8")
