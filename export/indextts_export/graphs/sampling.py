"""Describes the graphs that pick tokens from logits, for the talker and for companions."""

from torch import Tensor

from indextts_runtime.manifest.specs import FEW_TOKENS

from ..networks.sampler import BeamCandidates, Sampler
from .graph import Axis, Graph, Input, between, flags, floats, integers


def sampler_graph(models: list[str], allowed: Tensor, batch: Axis) -> Graph:
    """Describes a sampler that picks only among the tokens for which `allowed` is true."""
    inputs = _sampling_inputs(len(allowed), batch)
    inputs["draw"] = between(0, 1, batch)
    network = Sampler(allowed).eval()
    return Graph(
        "sampler",
        models,
        network,
        inputs,
        ["code"],
        always_float32=True,
        replay="always",
        banned_tokens=_banned(allowed),
    )


def beam_candidates_graph(models: list[str], allowed: Tensor, batch: Axis) -> Graph:
    inputs = _sampling_inputs(len(allowed), batch)
    few = min(FEW_TOKENS, len(allowed))
    inputs["noise"] = floats(batch, Axis("ranks", (few - 3, few, few - 1), (1, few, len(allowed))))
    # With these controls, the examples keep a full list of candidates.
    inputs["top_k"] = integers(20, 50, batch)
    inputs["top_p"] = between(0.99, 1.01, batch)
    return Graph(
        "beam_candidates",
        models,
        BeamCandidates(allowed).eval(),
        inputs,
        ["codes", "scores", "keys"],
        always_float32=True,
        banned_tokens=_banned(allowed),
    )


def _banned(allowed: Tensor) -> list[int]:
    return (~allowed).nonzero()[:, 0].tolist()


def _sampling_inputs(vocabulary: int, batch: Axis) -> dict[str, Input]:
    return {
        "logits": floats(batch, vocabulary),
        "seen": flags(0.1, batch, vocabulary),
        "repetition_penalty": between(1, 10, batch),
        "temperature": between(0.5, 1.5, batch),
        "top_k": integers(5, 50, batch),
        "top_p": between(0.5, 1, batch),
    }
