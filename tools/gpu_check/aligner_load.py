"""Has the aligner hear the sample voice with right and wrong texts, all at once and then each alone."""

import numpy as np

from indextts_export.checks.aligner_rehearsal import SAMPLE_SPEECH
from indextts_export.checks.rehearsal import SAMPLE_VOICE
from indextts_export.repository.part import model_folders
from indextts_runtime.aligner.layout import MODEL
from indextts_runtime.aligner.timing import HEARD
from indextts_runtime.audio.decode import decode
from indextts_runtime.tensors import strings

from .transport.server import Server
from .verdicts import Verdicts

UNSAID = "Purple elephants juggle bananas"
NEAR_SECONDS = 0.05  # Rounding may move a word's edge by a frame or two.


def check_aligner(server: Server, verdicts: Verdicts) -> None:
    clip = decode((model_folders() / SAMPLE_VOICE).read_bytes(), "the sample voice")
    cases = [*SAMPLE_SPEECH.items(), (max(SAMPLE_SPEECH), UNSAID)]
    requests = [
        {"audio": clip.samples[: int(seconds * clip.rate)].astype(np.float32), "text": strings(text)}
        for seconds, text in cases
    ]
    calls = [server.submit(MODEL, request) for request in requests]
    together = [server.outputs(call, MODEL)[0] for call in calls]
    for (_, text), request, batched in zip(cases, requests, together, strict=True):
        (alone,) = server.outputs(server.submit(MODEL, request), MODEL)
        confidence = float(np.median(batched["confidence"]))
        shift = float(np.abs(batched["times"] - alone["times"]).max())
        is_right = confidence < HEARD if text == UNSAID else confidence >= HEARD and shift <= NEAR_SECONDS
        verdicts.judge(is_right, text, f"confidence {confidence:.2f}, and within {shift:.2f} s of it alone")
