"""Measures the pocket model's word error rate with one take and with four."""

import re
from difflib import get_close_matches
from pathlib import Path

import jiwer

from indextts_cli.local_server import local_server
from indextts_client import Client
from pocket.corpus import WORDS

from ..standard import ROOT
from .wav2vec2 import Wav2Vec2

POCKET = ROOT / "pocket"
MAX_CODES = 200  # No sentence needs half as many, and a take that never stops then costs little.


def measure_retakes(repository: Path, temperature: float) -> None:
    """Prints each setting's rate, and again with each heard word mapped to the nearest pocket word."""
    judge = Wav2Vec2()
    lines = [line.split("|") for line in (POCKET / "sentences.lst").read_text(encoding="utf-8").splitlines()]
    settings: list[dict] = [{}, *({"temperature": temperature, "top_p": 1, "max_takes": n} for n in (1, 4))]
    with local_server(repository) as url, Client(url) as client:
        for controls in settings:
            wanted, heard, takes = [], [], 0
            for seed, (_, text, voice) in enumerate(lines):
                speech = client.speak(
                    text, ref_audio=POCKET / voice, seed=seed, max_mel_tokens=MAX_CODES, **controls
                )
                wanted.append(re.sub(r"\W+", " ", " ".join(each.spoken for each in speech.segments).lower()))
                heard.append(judge.transcribe(speech.samples)[0])
                takes += speech.details.get("takes", len(speech.segments))
            nearest = [[get_close_matches(word, WORDS, 1, cutoff=0)[0] for word in words] for words in heard]
            rates = [jiwer.wer(wanted, list(map(" ".join, each))) for each in (heard, nearest)]
            print(f"{controls or 'defaults'}: {takes} takes, WER {rates[0]:.1%}, mapped {rates[1]:.1%}")
