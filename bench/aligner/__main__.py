"""Measures an aligner: how exact its times are, and which faults it catches."""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np

from indextts_runtime.aligner.faults import judge
from indextts_runtime.aligner.layout import MODEL
from indextts_runtime.aligner.listener import Listener
from indextts_runtime.aligner.timing import find_sound
from indextts_runtime.audio.decode import decode
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.audio.resample import resample
from indextts_runtime.manifest.manifests import OptionalManifest
from indextts_runtime.repository.parts import OptionalPart
from indextts_runtime.settings import Settings
from indextts_runtime.tensors import Tensors, read_strings
from indextts_runtime.text.segment.words import plain_words, transcribe
from indextts_runtime.text.traced import TracedText

from .utterance import Utterance, damaged
from .wav2vec2 import Wav2Vec2

NEAR_SECONDS = 0.15


def align(listener: Listener, audio: np.ndarray, text: str, language: str) -> Tensors:
    alignment = listener.prepare(audio.astype(np.float32), text, language)
    while alignment.result is None:
        listener.step([alignment])
    return alignment.result


def is_flagged(heard: Tensors, audio: np.ndarray, text: str) -> bool:
    typed = TracedText.typed(text)
    is_plain = plain_words(transcribe(typed, typed, text, 0))
    words = read_strings(heard, "words")
    return bool(
        judge(words, heard["times"], heard["confidence"], is_plain, find_sound(audio, SAMPLE_RATE)).faults
    )


def report_errors(name: str, errors: list[np.ndarray]) -> None:
    sizes = np.abs(np.concatenate(errors))
    near = np.mean(sizes <= NEAR_SECONDS)
    print(f"{name}: {len(sizes)} words, median {1000 * np.median(sizes):.0f} ms, {near:.1%} within 150 ms")


def measure_made_speech(listener: Listener, speech: list[Utterance], with_faults: bool) -> None:
    language, began = speech[0].language, time.perf_counter()
    heard = [align(listener, each.audio, each.text, language) for each in speech]
    print(
        f"{language}: {(time.perf_counter() - began) / len(speech):.2f} s for each of {len(speech)} sentences"
    )
    report_errors(language, [found["times"] - each.times for found, each in zip(heard, speech, strict=True)])

    starts = np.cumsum([0, *(len(each.audio) / SAMPLE_RATE for each in speech)])
    audio, text = np.concatenate([each.audio for each in speech]), " ".join(each.text for each in speech)
    truth = np.concatenate([each.times + start for each, start in zip(speech, starts, strict=False)])
    report_errors(
        f"{language}, joined to {starts[-1]:.0f} s", [align(listener, audio, text, language)["times"] - truth]
    )

    if with_faults:
        flagged = Counter[str]()
        for number, (found, each) in enumerate(zip(heard, speech, strict=True)):
            flagged["good"] += is_flagged(found, each.audio, each.text)
            for kind, audio in damaged(each, number):
                flagged[kind] += is_flagged(align(listener, audio, each.text, language), audio, each.text)
        print(
            f"{language}: flagged of {len(speech)}:", ", ".join(f"{n} {kind}" for kind, n in flagged.items())
        )


def measure_recordings(listener: Listener, paths: list[Path]) -> None:
    """Compares the times with those of wav2vec 2.0. That gives the text too, so no transcript is needed."""
    second, errors, flagged = Wav2Vec2(), [], 0
    for path in paths:
        clip = decode(path.read_bytes(), "recording")
        audio = resample(clip.samples, clip.rate, SAMPLE_RATE)
        words, times = second.transcribe(audio)
        heard = align(listener, audio, " ".join(words), "en")
        errors.append(heard["times"] - times)
        flagged += is_flagged(heard, audio, " ".join(words))
    report_errors(f"{len(paths)} recordings, {flagged} flagged, against wav2vec 2.0", errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--repository", type=Path, required=True)
    add("--languages", nargs="*", default=["en", "zh", "es"])
    add("--no-faults", action="store_true", help="measure the times alone")
    add("--kokoro-voices", type=Path, metavar="DIR", help="(default: download them)")
    add("--recordings", type=Path, nargs="+", default=[], help="English clips of up to 15 s")
    options = parser.parse_args()
    root = options.repository
    listener = Listener(OptionalPart(root, OptionalManifest.load(root, MODEL), Settings()))
    for language in options.languages:
        from .speech import utterances  # Only this part needs Piper and Misaki.

        measure_made_speech(
            listener, list(utterances(language, options.kokoro_voices)), not options.no_faults
        )
    if options.recordings:
        measure_recordings(listener, options.recordings)


if __name__ == "__main__":
    main()
