"""Cuts the inputs of each graph's reference cases out of the rehearsal.

They are real activations, in the shapes that serving gives them. They are kept small, because export runs
each several times, and a server runs them at its first start.
"""

from collections.abc import Container

import numpy as np

from indextts_runtime.talker.batched_prefill import gpt_inputs
from indextts_runtime.tensors import Tensors, int32

from ..graphs.graph import Axis, Graph

MAX_PREFILL_LENGTH = 128
DECODE_STEPS = 3
FLOW_PROMPT_FRAMES = 88
FLOW_FRAMES = 40
FLOW_PADDING = (0, 20, 40)
VOCODER_FRAMES = 32


def cut_checks(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """Returns the inputs to check, given the inputs of each of the graph's `calls` in the rehearsal."""
    match graph.name:
        case "sampler" | "beam_candidates":
            return []  # They have no weights, and seeded inputs try more of their controls.
        case "gpt":
            return _prefill_and_decode(graph, calls)
        case "code_embedder":
            return [calls[0], _batch(calls[-2:])]
        case "flow_prompt":
            calls = calls[:1]
        case "flow_time":
            return [calls[0], calls[len(calls) // 2], calls[-1]]
        case "flow_step":
            return _flow_steps(graph, calls)
        case "bigvgan":
            return _vocoder_windows(calls[0]["mel"][0], graph.inputs)
    return [*calls, _shortest(graph, calls[0])]


def _batch(calls: list[Tensors]) -> Tensors:
    return {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}


def _shortest(graph: Graph, call: Tensors) -> Tensors:
    """Cuts a call to the shortest lengths that are served. Tracing assumes that no length is 1."""
    shortest = {}
    for name, spec in graph.inputs.items():
        lengths = [n.limits[0] if isinstance(n, Axis) else n for n in spec.shape]
        shortest[name] = call[name][tuple(slice(length) for length in lengths)]
    return shortest


def _prefill_and_decode(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """Makes a prefill of the prompt and most codes, then decode steps for it and for a new sequence."""
    # A prefill that no profile takes would not be stored, and a server's steps would read an empty cache.
    longest_prompt = max(profile["rows"][2] for profile in graph.limits())
    length = min(MAX_PREFILL_LENGTH, longest_prompt) + DECODE_STEPS
    embeddings = np.concatenate([call["rows"][0] for call in calls])[:length]
    prefilled = len(embeddings) - DECODE_STEPS
    cases = [gpt_inputs(embeddings[None, :prefilled], lengths=[prefilled])]
    for step in range(DECODE_STEPS):
        positions = [prefilled + step, step]
        lengths = [position + 1 for position in positions]
        cases.append(gpt_inputs(embeddings[positions, None], lengths))
    return cases


def _flow_steps(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """Makes one padded batch of the solver's first, middle and last step, and the shortest single step.

    The padding holds real frames, which score as high as any, so a mask that leaks will show.
    """
    guided = [call for call in calls if call["weights"].shape == calls[0]["weights"].shape]
    batch = _batch([guided[0], guided[len(guided) // 2], guided[-1]])
    prompt = batch["context"].shape[2] - batch["mel"].shape[1]
    batch["mel"] = batch["mel"][:, :FLOW_FRAMES]
    batch["context"] = batch["context"][:, :, max(0, prompt - FLOW_PROMPT_FRAMES) : prompt + FLOW_FRAMES]
    padding = {"padding": int32(*FLOW_PADDING)}
    if "prompt" in batch:
        batch["prompt"] = batch["prompt"][:, :, :, -FLOW_PROMPT_FRAMES:].astype(np.float16)
        padding = {"padding": padding["padding"] // 2, "prompt_padding": np.roll(padding["padding"], 1)}
    return [batch | padding, _shortest(graph, batch)]


def _vocoder_windows(mel: np.ndarray, inputs: Container[str]) -> list[Tensors]:
    """Makes one window, and a batch of two single frames.

    They are cut from the loudest parts, as an error relative to silence would mean nothing.
    """
    loudness = np.exp(mel).sum(1)
    start = int(np.convolve(loudness, np.ones(min(VOCODER_FRAMES, len(mel))), "valid").argmax())
    window = mel[start : start + VOCODER_FRAMES]
    loudest_frames = mel[np.argsort(loudness)[-2:]]
    cases = [{"mel": window[None]}, {"mel": loudest_frames[:, None]}]
    if "margins" in inputs:
        cases[0]["margins"] = int32(len(window) // 2, len(window) // 8)
        cases[1]["margins"] = int32(0, 0)
    if "lengths" in inputs:  # The window's last frames count as padding, so an end that leaks will show.
        cases[0]["lengths"] = int32(len(window) - len(window) // 4)
        cases[1]["lengths"] = int32(1, 1)
    return cases
