"""Synthesises the training speech: each word once in each of two Piper voices, and longer clips of both."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from piper.config import PiperConfig
from piper.patch_voice_with_alignment import add_alignment_output

from .corpus import CODE_SAMPLES, VOICES, WORDS

LEVEL = 0.1  # Each word is scaled to this RMS.
QUIET = 10 ** (-32 / 20)  # A word's ends are cut where they are under this share of its loudest part.
BLOCK = 220
BEFORE, AFTER = "Now repeat,", "please."  # The lips close for the p, which leaves a gap to cut in.
UNSTRESSED = {"the": "ðə"}
STEADY = SynthesisConfig(noise_scale=0.3, noise_w_scale=0, length_scale=1.15)
REFERENCE = "The weather was mild that afternoon, so we walked along the shore."
PASSAGE = """A quick look at the map showed that the bridge was further north than anyone had thought.
She measured the flour, cracked both eggs, and stirred the mixture until it was smooth.
Would you rather travel by night, or wait until the roads are clear?
Nobody knew why the old clock had stopped, but everyone had a theory.
The judge thanked the jury for their patience, and the court rose shortly before noon.
Bright banners hung above the square, where children chased pigeons around the fountain.
Each machine reads its orders from a queue, and reports back when the job is finished.
After years abroad, he found the village much quieter than he remembered."""


def load_voice(name: str, seed: int) -> PiperVoice:
    file = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", file + suffix) for suffix in ("", ".json"))
    onnxruntime.set_seed(seed)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = onnx.load(model)
    add_alignment_output(graph)
    return PiperVoice(
        session=onnxruntime.InferenceSession(graph.SerializeToString(), options),
        config=PiperConfig.from_dict(json.loads(Path(config).read_bytes())),
    )


def say(voice: PiperVoice, text: str) -> np.ndarray:
    return np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])


def say_word(voice: PiperVoice, word: str) -> np.ndarray:
    """Returns one word, levelled and padded to whole codes.

    It is cut out of a sentence, because Piper garbles a word that stands alone.
    """
    before, phonemes, after = (voice.phonemize(text)[0] for text in (BEFORE, word, AFTER))
    phonemes = list(UNSTRESSED.get(word, phonemes))
    ids = voice.phonemes_to_ids([*before, " ", *phonemes, ",", " ", *after])
    samples, lengths = voice.phoneme_ids_to_audio(ids, STEADY, include_alignments=True)
    assert lengths is not None
    # There is an id for the start and one for each phoneme, and a blank follows each.
    first = 2 * (1 + len(before) + 1) - 1
    start, end = np.cumsum([0, *lengths])[[first, first + 2 * len(phonemes) + 1]]
    samples = samples[start:end]
    levels = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK).std(1)
    loud = np.flatnonzero(levels > QUIET * levels.max())
    samples = samples[max(0, loud[0] - 1) * BLOCK : (loud[-1] + 2) * BLOCK]
    samples[:BLOCK] *= np.linspace(0, 1, BLOCK)
    samples[-BLOCK:] *= np.linspace(1, 0, BLOCK)
    return np.pad(samples * LEVEL / samples.std(), (0, -len(samples) % CODE_SAMPLES))


def synthesize_clips(path: Path, seed: int) -> None:
    clips: dict[str, np.ndarray] = {}
    for name in VOICES:
        voice = load_voice(name, seed)
        clips |= {f"{name} {word}": say_word(voice, word) for word in WORDS}
        clips[f"{name} PASSAGE"] = np.concatenate([say(voice, PASSAGE) for _ in range(2)])
        clips[f"{name} REFERENCE"] = 0.8 * say(voice, REFERENCE)
    np.savez(path, **clips)
