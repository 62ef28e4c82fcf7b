"""Transcribes speech with Whisper, and counts the errors against the text."""

import re
import unicodedata
from functools import cache

import jiwer
import numpy as np
import opencc
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from ..errors import CommandError
from .pretrained import DEVICE, load
from .takes import JUDGE_RATE

HAN, KANA, ARABIC = "\u3400-\u9fff", "\u3040-\u30ff", "\u0600-\u06ff"
SCRIPTS = {
    "ja": KANA,
    "zh": HAN,
    "ar": ARABIC,
    "hi": "\u0900-\u097f",
}  # Japanese has Han too, so it comes first.
# The scripts of India and Thailand have these, which to Python are no part of a word.
VOWEL_SIGNS = "".join(sign for sign in map(chr, range(0x900, 0xF00)) if unicodedata.category(sign)[0] == "M")
# Each digit counts alone, because "4 9 6" and "496" may be the same speech.
UNIT = re.compile(rf"[{HAN}{KANA}\d]|(?:[^\W\d_{HAN}{KANA}]|[{VOWEL_SIGNS}])+")
WINDOW_SAMPLES = 30 * JUDGE_RATE
# Whisper can get stuck on a word, and one such line would outweigh all others. It then samples again.
AFTER_A_LOOP = {"compression_ratio_threshold": 2.4, "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)}


def language_of(text: str, given: str | None = None) -> str:
    if given in (None, "auto", "zhen"):
        return next((code for code, script in SCRIPTS.items() if re.search(f"[{script}]", text)), "en")
    return str(given)


class Listener:
    """A Whisper model, and the rules for comparing what it hears with a text."""

    def __init__(self, name: str) -> None:
        self._processor = load(WhisperProcessor, name, "--whisper")
        self._model = load(WhisperForConditionalGeneration, name, "--whisper").to(DEVICE)

    def hear(self, samples: np.ndarray, language: str) -> str:
        is_long = len(samples) > WINDOW_SAMPLES  # Whisper then goes on from its own timestamps.
        inputs = self._processor(
            samples,
            sampling_rate=JUDGE_RATE,
            truncation=False,
            padding="longest" if is_long else "max_length",
            return_attention_mask=True,
            return_tensors="pt",
        ).to(DEVICE, self._model.dtype)
        multilingual = getattr(self._model.generation_config, "is_multilingual", False)
        torch.manual_seed(0)
        try:
            tokens = self._model.generate(
                **inputs,
                language=language if multilingual else None,
                return_timestamps=is_long,
                **AFTER_A_LOOP,
            )
        except ValueError as error:
            raise CommandError(f"Whisper cannot transcribe '{language}': {str(error)[:80]}") from error
        return self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    def errors(self, text: str, heard: str, language: str) -> tuple[int, int]:
        """Counts the wrong, missing and added words, and the text's words. A Han or kana sign is one."""
        wanted, found = (self._units(each, language) for each in (text, heard))
        edits = jiwer.process_words(" ".join(wanted), " ".join(found))
        return edits.substitutions + edits.deletions + edits.insertions, len(wanted)

    def _units(self, text: str, language: str) -> list[str]:
        if language == "en":  # Whisper's normaliser writes every number in digits, except a lone 1.
            text = re.sub(r"\bone\b", "1", self._processor.tokenizer.normalize(text))
        elif language == "zh":  # Whisper writes in either script.
            text = _simplifier().convert(text)
        elif language == "tr":
            text = text.replace("İ", "i").replace("I", "ı")
        return UNIT.findall(unicodedata.normalize("NFC", text).lower())


@cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
