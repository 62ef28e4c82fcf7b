"""Chatterbox's flow encoder: speech tokens to the sequence that conditions its mel decoder."""

from dataclasses import dataclass

import numpy as np

from ..batcher import LEAST_FILL, MAX_BATCH
from ..tensors import Tensors, check_range, int32, read_array
from .base import Host

GRAPH = "flow_encoder"
FRAMES_PER_TOKEN = 2
# Attention's scores grow with the square of the length. A full batch needs half of the longest row's.
MAX_TOKENS, MAX_BATCHED_TOKENS = 2048, 512
SHORT = 32  # Up to here a row costs little beside reading the weights, so any padding pays.


@dataclass(frozen=True, eq=False)
class Utterance:
    tokens: np.ndarray
    speaker_embedding: np.ndarray


class FlowEncoderModel:
    def __init__(self, host: Host) -> None:
        part = host.companion
        self._device, self._encoder = part.device, part.load(GRAPH)
        self._facts, self._vocabulary = part.manifest.graphs[GRAPH], part.manifest.sizes["tokens"]
        nobody = np.zeros(int(self._facts.inputs["speaker_embedding"][1]), np.float32)
        self.run([Utterance(int32(0), nobody)])  # So that no request pays for the first run.

    def read(self, inputs: Tensors, wanted: set[str]) -> Utterance:
        tokens, embedding = (
            read_array(inputs, name, *self._facts.shape_of(name)) for name in ("tokens", "speaker_embedding")
        )
        check_range(tokens, "tokens", 0, self._vocabulary - 1)
        return Utterance(tokens, embedding)

    def run(self, rows: list[Utterance]) -> list[Tensors]:
        results: dict[Utterance, Tensors] = {}
        for batch in group_by_length(rows):
            results.update(zip(batch, self._encode(batch), strict=True))
        return [results[row] for row in rows]

    def _encode(self, batch: list[Utterance]) -> list[Tensors]:
        lengths = int32(*(len(row.tokens) for row in batch))
        inputs = {
            "tokens": np.stack([np.pad(row.tokens, (0, lengths.max() - len(row.tokens))) for row in batch]),
            "lengths": lengths,
            "speaker_embedding": np.stack([row.speaker_embedding for row in batch]),
        }
        outputs = self._encoder.run(inputs, last=lengths.sum() > MAX_BATCHED_TOKENS)
        mu, speaker = (self._device.to_host(outputs[name]) for name in ("mu", "speaker"))
        return [
            {"mu": mu[i, : FRAMES_PER_TOKEN * length], "speaker": speaker[i]}
            for i, length in enumerate(lengths)
        ]


def group_by_length(rows: list[Utterance]) -> list[list[Utterance]]:
    batches: list[list[Utterance]] = []
    for row in sorted(rows, key=lambda row: -len(row.tokens)):
        if batches and _fits(batches[-1], row):
            batches[-1].append(row)
        else:
            batches.append([row])
    return batches


def _fits(batch: list[Utterance], shorter: Utterance) -> bool:
    longest = len(batch[0].tokens)
    is_worth_padding = longest <= SHORT or len(shorter.tokens) >= LEAST_FILL * longest
    return len(batch) < MAX_BATCH and longest <= MAX_BATCHED_TOKENS and is_worth_padding
