"""Checks that the talker's codes are ones that a sound engine could have picked.

Rounding differs between batches, so a close call may go the other way, and all later codes then differ.
Demanding equal codes would fail a sound engine, and ignoring them would pass any. So the served codes are
forced into a reference decoder, and each must follow from its logits, give or take the precision's limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.talker.decoder_tensors import read_prompt
from indextts_runtime.talker.search import Search
from indextts_runtime.talker.sequences import Prompt
from indextts_runtime.tensors import int32, read_string

from .transport.server import InnerCall


@dataclass(frozen=True)
class DecodedSegment:
    """One segment's prompt, and the codes that the talker picked for it."""

    prompt: Prompt
    picks: np.ndarray  # The codes, and then the stop code if that ended it.


def decoded_segments(trace: list[InnerCall], manifest: Manifest) -> list[list[DecodedSegment]]:
    """Returns the finished segments of each request in a trace."""
    calls = [call for call in trace if call.model == "talker"]
    request_ids = dict.fromkeys(call.request_id for call in calls if "text_ids" in call.inputs)
    return [
        list(_segments_of_request([call for call in calls if call.request_id == request_id], manifest))
        for request_id in request_ids
    ]


def _segments_of_request(calls: list[InnerCall], manifest: Manifest) -> Iterator[DecodedSegment]:
    """Joins the talker's answers. The first call has all the text, and each answer has some of the codes."""
    inputs = calls[0].inputs
    texts = enumerate(np.split(inputs["text_ids"], np.cumsum(inputs["text_lengths"])[:-1]))
    picks: list[int] = []
    for call in calls:
        picks += call.outputs["codes"].tolist()
        finish_reason = read_string(call.outputs, "finish_reason")
        if not finish_reason:
            continue
        if finish_reason == "stop":
            picks.append(manifest.talker.stop_code)
        number, text_ids = next(texts)
        prompt = read_prompt(inputs | {"text_ids": text_ids, "segment": int32(number)}, manifest)
        yield DecodedSegment(prompt, int32(*picks))
        picks = []


def impossible_steps(
    segment: DecodedSegment, logits: np.ndarray, manifest: Manifest, limit: float
) -> list[int]:
    """Returns the steps whose code the sampler could not have picked.

    `logits` are the reference's, with the segment's codes forced. Each may be off by `limit` times their RMS.
    """
    spec = manifest.talker
    search = Search(segment.prompt.sampling, segment.prompt.segment, spec)
    controls, seen = search.controls, search.beams[0].seen
    ids = np.arange(spec.codes)
    has_sound = (ids < manifest.s2mel.codebook) & (ids != spec.start_code)
    allowed = has_sound | (ids == spec.stop_code)
    steps = []
    for step, (pick, scores) in enumerate(zip(segment.picks, logits.astype(np.float64), strict=True)):
        slack = limit * np.sqrt(np.mean(scores**2))
        # Beams score log probabilities, whose normaliser may be off by as much again.
        if search.num_beams > 1:
            scores = scores - np.logaddexp.reduce(scores)
            slack *= 2
        bounds = np.stack([scores - slack, scores + slack])
        penalty = controls["repetition_penalty"]
        bounds = np.where(seen, np.where(bounds > 0, bounds / penalty, bounds * penalty), bounds)
        low, high = np.where(allowed, bounds, -np.inf) / controls["temperature"]
        if not (np.isfinite(scores).all() and _could_pick(pick, low, high, search)):
            steps.append(step)
        seen[pick] = True
    return steps


def _could_pick(pick: int, low: np.ndarray, high: np.ndarray, search: Search) -> bool:
    """Says whether `pick` is possible, given that each code's true score lies between `low` and `high`."""
    top_k, top_p = int(search.controls["top_k"]), float(search.controls["top_p"])
    draw = search.draws(1)[0]
    surely_ahead, maybe_ahead = low > high[pick], high >= low[pick]
    if search.num_beams > 1:
        # Which beam wins depends on the others. A greedy search continues each with one of its best few.
        is_greedy = not search.noise().any()
        candidates = search.num_beams + 1 if is_greedy else max(2, top_k)
        return bool(surely_ahead.sum() < candidates)
    if surely_ahead.sum() >= top_k:
        return False
    # The sampler lays the weights end to end, best first, and takes the code on which its draw falls.
    light, heavy = np.exp(low - high.max()), np.exp(high - high.max())
    least, most = (np.sort(weights)[-top_k:].sum() for weights in (light, heavy))
    # Top-p keeps its share of the total, and at most one more code, which weighs 1 or less.
    earliest = draw * top_p * least
    latest = draw * min(most, top_p * most + 1)
    return bool(light[surely_ahead].sum() <= latest and heavy[maybe_ahead].sum() >= earliest)
