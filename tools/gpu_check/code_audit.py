"""Whether the talker's codes are ones that a sound engine could have picked.

Rounding differs between batches, so a close call may go the other way, and all later codes then differ.
Demanding equal codes would fail a sound engine, and ignoring them would pass any. So the served codes are
read into a reference decoder, and each must follow from its logits, give or take the precision's limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.talker.search import Search
from indextts_runtime.talker.sequences import Prompt
from indextts_runtime.talker.wire import read_prompt
from indextts_runtime.tensors import int32, read_string

from .transport.server import Exchange


@dataclass(frozen=True)
class Take:
    """One segment, as the talker spoke it."""

    prompt: Prompt
    picks: np.ndarray  # The codes, and then the stop code if that ended it.


def takes_of(trace: list[Exchange], manifest: Manifest) -> list[list[Take]]:
    """The finished segments of each request in a trace."""
    calls = [exchange for exchange in trace if exchange.model == "talker"]
    jobs = dict.fromkeys(call.request_id for call in calls if "text_ids" in call.inputs)
    return [list(_takes([call for call in calls if call.request_id == job], manifest)) for job in jobs]


def _takes(calls: list[Exchange], manifest: Manifest) -> Iterator[Take]:
    inputs, picks = calls[0].inputs, []
    texts = enumerate(np.split(inputs["text_ids"], np.cumsum(inputs["text_lengths"])[:-1]))
    for call in calls:
        picks += call.outputs["codes"].tolist()
        if reason := read_string(call.outputs, "finish_reason"):
            segment, ids = next(texts)
            prompt = read_prompt(inputs | {"text_ids": ids, "segment": int32(segment)}, manifest)
            yield Take(prompt, int32(*picks, *[manifest.talker.stop_code] * (reason == "stop")))
            picks = []


def impossible_steps(take: Take, logits: np.ndarray, manifest: Manifest, limit: float) -> list[int]:
    """`logits` are the reference's, with the take's codes forced. `limit` is relative to their RMS."""
    spec = manifest.talker
    search = Search(take.prompt.sampling, take.prompt.segment, spec)
    controls, seen = search.controls, search.beams[0].seen
    ids = np.arange(spec.codes)
    allowed = (ids < manifest.s2mel.codebook) & (ids != spec.start_code) | (ids == spec.stop_code)
    steps = []
    for step, (pick, row) in enumerate(zip(take.picks, logits.astype(np.float64), strict=True)):
        slack = limit * np.sqrt(np.mean(row**2))
        if search.width > 1:  # Beams score log probabilities, whose normaliser may be off by as much again.
            row, slack = row - np.logaddexp.reduce(row), 2 * slack
        bounds = np.stack([row - slack, row + slack])
        penalty = controls["repetition_penalty"]
        bounds = np.where(seen, np.where(bounds > 0, bounds / penalty, bounds * penalty), bounds)
        low, high = np.where(allowed, bounds, -np.inf) / controls["temperature"]
        if not (np.isfinite(row).all() and _could_pick(pick, low, high, search)):
            steps.append(step)
        seen[pick] = True
    return steps


def _could_pick(pick: int, low: np.ndarray, high: np.ndarray, search: Search) -> bool:
    """Each code's true score lies between `low` and `high`."""
    top_k, top_p, draw = int(search.controls["top_k"]), float(search.controls["top_p"]), search.draw()
    surely_ahead, maybe_ahead = low > high[pick], high >= low[pick]
    if search.width > 1:
        # Which beam wins depends on the others. A greedy search continues each with one of its best few.
        is_greedy = not search.noise().any()
        return bool(surely_ahead.sum() < (search.width + 1 if is_greedy else max(2, top_k)))
    if surely_ahead.sum() >= top_k:
        return False
    # The sampler lays the weights end to end, best first, and takes the code on which its draw falls.
    light, heavy = np.exp(low - high.max()), np.exp(high - high.max())
    least, most = (np.sort(weights)[-top_k:].sum() for weights in (light, heavy))
    # Top-p keeps its share of the total, and at most one more code, which weighs 1 or less.
    earliest, latest = draw * top_p * least, draw * min(most, top_p * most + 1)
    return bool(light[surely_ahead].sum() <= latest and heavy[maybe_ahead].sum() >= earliest)
