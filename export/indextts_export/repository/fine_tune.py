"""Shows that a fine-tune took effect: by what changed, by its own digest, and by a sample to listen to."""

import hashlib
import wave
from pathlib import Path

import numpy as np

from indextts_runtime.audio.features import SAMPLE_RATE

from ..checkpoint.files import CheckpointFiles
from ..checkpoint.reader import Checkpoint
from ..errors import warn

SAMPLE = "tts/1/sample.wav"


def report_fine_tune(source: Checkpoint) -> None:
    files = source.files
    print(f"  The base is IndexTTS-{source.version}, from {source.paths['gpt'].parent}")
    for change in source.changes:
        print(f"  {change}")
        if not change.talker + change.flow:
            warn(f"{change.path} changes nothing, so the speech is the base's")
    if files.fine_tune.tokenizer:
        print(f"  The vocabulary is {source.paths['vocabulary']}")
        if not source.changes:
            warn("the talker is the base's, which was trained with another vocabulary. Is --gpt missing?")
    if source.languages:
        print(f"  It speaks {', '.join(source.languages)}, and {source.languages[0]} by default")
    elif files.fine_tune.tokenizer:
        warn("it declares no language, so each request's must be given or guessed. Name it with --languages")


def tuned_digest(base: str, files: CheckpointFiles) -> str:
    """Extends the base's digest. It reads whole files, as a fine-tune may differ in a few rows of a table."""
    options = files.fine_tune
    strengths = [float(adapter.strength) for adapter in files.adapters]
    digest = hashlib.sha256(
        repr([base, strengths, options.alpha, options.languages, options.letter_case]).encode()
    )
    for path in files.overlays:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[: len(base)]


def write_sample(waveform: np.ndarray, root: Path) -> None:
    with wave.open(str(root / SAMPLE), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((np.clip(waveform, -1, 1) * 32767).astype("<i2").tobytes())
