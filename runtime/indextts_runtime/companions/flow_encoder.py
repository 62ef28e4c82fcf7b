"""Runs Chatterbox's flow encoder, which turns speech tokens into the conditioning of its mel decoder."""

from dataclasses import dataclass

import numpy as np

from ..hosting.batch_selection import MIN_FILL
from ..manifest.specs import MAX
from ..repository.parts import OptionalPart
from ..tensors import Tensors, int32

GRAPH = "flow_encoder"
FRAMES_PER_TOKEN = 2
# Up to this many tokens a row costs little beside reading the weights, so any amount of padding pays.
SHORT_TOKENS = 32


@dataclass(frozen=True, eq=False)
class Utterance:
    """Holds one row of a request: the speech tokens of an utterance, and the embedding of its speaker."""

    tokens: np.ndarray
    speaker_embedding: np.ndarray


class FlowEncoder:
    """Encodes utterances in batches of similar length, within the limits that the graph was exported with."""

    def __init__(self, part: OptionalPart) -> None:
        self._device = part.device
        self._encoder = part.load(GRAPH)
        spec = part.manifest.graphs[GRAPH]
        batched_profile = spec.limits[-1]
        self._max_batch_size = batched_profile["requests"][MAX]
        self._max_batched_tokens = batched_profile["tokens"][MAX]
        # This warm-up keeps the first request from paying for the first run.
        no_speaker = np.zeros(int(spec.inputs["speaker_embedding"][1]), np.float32)
        self.run([Utterance(int32(0), no_speaker)])

    def run(self, utterances: list[Utterance]) -> list[Tensors]:
        results: dict[Utterance, Tensors] = {}
        for batch in group_by_length(utterances, self._max_batch_size, self._max_batched_tokens):
            results.update(zip(batch, self._encode(batch), strict=True))
        return [results[utterance] for utterance in utterances]

    def _encode(self, batch: list[Utterance]) -> list[Tensors]:
        lengths = int32(*(len(utterance.tokens) for utterance in batch))
        padded = [np.pad(utterance.tokens, (0, lengths.max() - len(utterance.tokens))) for utterance in batch]
        inputs = {
            "tokens": np.stack(padded),
            "lengths": lengths,
            "speaker_embedding": np.stack([utterance.speaker_embedding for utterance in batch]),
        }
        outputs = self._encoder.run(inputs, release_memory=lengths.sum() > self._max_batched_tokens)
        mu = self._device.to_host(outputs["mu"])
        speaker = self._device.to_host(outputs["speaker"])
        return [
            {"mu": mu[row, : FRAMES_PER_TOKEN * length], "speaker": speaker[row]}
            for row, length in enumerate(lengths)
        ]


def group_by_length(
    utterances: list[Utterance], max_batch_size: int, max_batched_tokens: int
) -> list[list[Utterance]]:
    """Divides utterances into batches, the longest first. One that is too long for a batch runs alone."""

    def fits(batch: list[Utterance], shorter: Utterance) -> bool:
        longest = len(batch[0].tokens)
        is_worth_padding = longest <= SHORT_TOKENS or len(shorter.tokens) >= MIN_FILL * longest
        return len(batch) < max_batch_size and longest <= max_batched_tokens and is_worth_padding

    batches: list[list[Utterance]] = []
    for utterance in sorted(utterances, key=lambda each: -len(each.tokens)):
        if batches and fits(batches[-1], utterance):
            batches[-1].append(utterance)
        else:
            batches.append([utterance])
    return batches
