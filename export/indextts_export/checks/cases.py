"""Cuts each graph's checks out of the rehearsal: real activations, in the shapes that serving gives them.

They are kept small, because export runs each several times, and a server runs them at its first start.
"""

import numpy as np

from indextts_runtime.tensors import Tensors, int32

from ..graphs.graph import Axis, Graph

MOST_PREFILL_ROWS, DECODE_STEPS = 128, 3
FLOW_PROMPT_FRAMES, FLOW_FRAMES, FLOW_PADDING = 88, 40, (0, 20, 40)
VOCODER_FRAMES = 32


def cut_checks(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """`calls` are the inputs that the graph had in the rehearsal, in order."""
    match graph.name:
        case "sampler" | "beam_candidates":
            return []  # They have no weights, and seeded inputs try more of their controls.
        case "gpt":
            return _prefill_and_decode(graph, calls)
        case "code_embedder":
            return [calls[0], _batch(calls[-2:])]
        case "flow_step":
            return _flow_steps(graph, calls)
        case "bigvgan":
            return _vocoder_windows(calls[0]["mel"][0])
    return [*calls, _shortest(graph, calls[0])]


def _batch(calls: list[Tensors]) -> Tensors:
    return {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}


def _shortest(graph: Graph, call: Tensors) -> Tensors:
    """Tracing sets a length of 1 aside, so the least that is served needs a check of its own."""
    return {
        name: call[name][tuple(slice(n.limits[0] if isinstance(n, Axis) else n) for n in spec.shape)]
        for name, spec in graph.inputs.items()
    }


def _prefill_and_decode(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """A prefill of the prompt and most codes, then steps for it and for a sequence that starts beside it."""
    # A prefill that no profile takes would not be stored, and a server's steps would read an empty cache.
    longest_prompt = max(profile["rows"][2] for profile in graph.limits())
    length = min(MOST_PREFILL_ROWS, longest_prompt) + DECODE_STEPS
    rows = np.concatenate([call["rows"][0] for call in calls])[:length]
    read = len(rows) - DECODE_STEPS

    def check(new_rows: np.ndarray, *lengths: int) -> Tensors:
        return {"rows": new_rows, "lengths": int32(*lengths), "span": np.arange(max(lengths), dtype=np.int32)}

    steps = [check(rows[[read + i, i], None], read + i + 1, i + 1) for i in range(DECODE_STEPS)]
    return [check(rows[None, :read], read), *steps]


def _flow_steps(graph: Graph, calls: list[Tensors]) -> list[Tensors]:
    """The solver's first, middle and last step in one padded batch, and the least work alone.

    The padding holds real frames, which score as high as any, so a mask that leaks will show.
    """
    batch = _batch([calls[0], calls[len(calls) // 2], calls[-1]])
    prompt = batch["context"].shape[2] - batch["mel"].shape[1]
    batch["mel"] = batch["mel"][:, :FLOW_FRAMES]
    batch["context"] = batch["context"][:, :, prompt - FLOW_PROMPT_FRAMES : prompt + FLOW_FRAMES]
    return [batch | {"padding": int32(*FLOW_PADDING)}, _shortest(graph, batch)]


def _vocoder_windows(mel: np.ndarray) -> list[Tensors]:
    """They are cut from the loudest part, as an error relative to silence would mean nothing."""
    loudness = np.exp(mel).sum(1)
    start = int(np.convolve(loudness, np.ones(min(VOCODER_FRAMES, len(mel))), "valid").argmax())
    window = mel[start : start + VOCODER_FRAMES]
    return [{"mel": window[None]}, {"mel": mel[np.argsort(loudness)[-2:], None]}]
