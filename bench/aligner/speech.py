"""Makes speech with synthesisers that predict each phoneme's length, so that each word's times are known."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import yaml
from huggingface_hub import hf_hub_download
from misaki.zh import ZHG2P
from piper.phonemize_espeak import EspeakPhonemizer

from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.audio.resample import resample
from pocket.corpus import VOICES
from pocket.synthesis import load_voice

from .utterance import Utterance

SENTENCES = Path(__file__).with_name("sentences.yaml")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_RATE, KOKORO_FRAME = 24000, 600
KOKORO_LENGTHS = "/encoder/Clip_output_0"
KOKORO_VOICES = {"zh": ("zf_xiaoxiao", "zm_yunxi"), "es": ("ef_dora", "em_alex")}
MARKS = ",.?，。"


def utterances(language: str, kokoro_voices: Path | None = None) -> Iterator[Utterance]:
    """Speaks a language's sentences: English with Piper, and the others with Kokoro."""
    sentences = yaml.safe_load(SENTENCES.read_bytes())[language]
    if language == "en":
        voices = [load_voice(name, seed=0) for name in VOICES]
        for sentence, voice in zip(sentences, cycle(voices)):
            words = sentence.split()
            phonemes, spans = _join(words, _espeak_words(words, "en-us"), " ")
            audio, lengths = voice.phoneme_ids_to_audio(
                voice.phonemes_to_ids(list(phonemes)), include_alignments=True
            )
            # There is an id for the start and one for each phoneme, and a blank follows each.
            edges = np.cumsum([0, *lengths]) / SAMPLE_RATE
            yield Utterance(language, words, audio, edges[2 * spans + [1, 2]])
    else:
        for sentence, name in zip(sentences, cycle(KOKORO_VOICES[language])):
            file = f"{name}.bin"
            path = kokoro_voices / file if kokoro_voices else hf_hub_download(KOKORO, f"voices/{file}")
            yield _say_with_kokoro(sentence, language, np.fromfile(path, np.float32).reshape(-1, 1, 256))


def _say_with_kokoro(sentence: str, language: str, styles: np.ndarray) -> Utterance:
    if language == "zh":
        words = re.findall(rf".[{MARKS}]?", sentence)
        sounds = ZHG2P.word2ipa
        phonemes, spans = _join(words, [sounds(word[0]).replace("\u032f", "") for word in words], "")
    else:
        words = sentence.split()
        phonemes, spans = _join(words, _espeak_words(words, language), " ")
    session, vocabulary = _kokoro()
    inputs = {
        "input_ids": np.array([[0, *(vocabulary[sound] for sound in phonemes), 0]]),
        "style": styles[len(phonemes)],  # A voice has a style for each length of text.
        "speed": np.ones(1, np.float32),
    }
    audio, lengths = session.run(None, inputs)
    edges = np.cumsum([0, *lengths.ravel()]) * KOKORO_FRAME / KOKORO_RATE
    return Utterance(language, words, resample(audio.ravel(), KOKORO_RATE, SAMPLE_RATE), edges[spans + 1])


@cache
def _kokoro() -> tuple[onnxruntime.InferenceSession, dict[str, int]]:
    model = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))
    model.graph.output.add(name=KOKORO_LENGTHS)
    tokenizer = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())
    return onnxruntime.InferenceSession(model.SerializeToString()), tokenizer["model"]["vocab"]


_espeak = cache(EspeakPhonemizer)


def _espeak_words(words: list[str], voice: str) -> list[str]:
    """Returns each word's phonemes. eSpeak joins some words in a sentence, and then each is asked alone."""

    def phonemize(text: str) -> str:
        return "".join(_espeak().phonemize(voice, text)[0])

    bare = [word.rstrip(MARKS) for word in words]
    in_context = phonemize(" ".join(bare)).split()
    return in_context if len(in_context) == len(words) else [phonemize(word) for word in bare]


def _join(words: list[str], sounds: list[str], space: str) -> tuple[str, np.ndarray]:
    """Returns the sentence's phonemes, and where each word starts and ends among them."""
    phonemes, spans = "", []
    for word, sound in zip(words, sounds, strict=True):
        spans.append((len(phonemes), len(phonemes) + len(sound)))
        mark = word[-1].translate(str.maketrans("，。", ",."))
        phonemes += sound + (f"{mark} " if mark in MARKS else space)
    return phonemes.strip(), np.array(spans)
