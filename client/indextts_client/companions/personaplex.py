"""Gives PersonaPlex's `moshi` package a served depformer."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..sync_client import Client
from . import DEPFORMER


def use_remote_depformer(generator: Any, client: Client) -> None:
    """Runs an `LMGen`'s depformer on the server, whether or not it is streaming yet."""
    generator.depformer_step = step = partial(_pick_frame, generator, client)
    new_state = generator._init_streaming_state

    # A streaming state would replay the step from a CUDA graph, which cannot hold a network call.
    def new_state_without_graph(batch_size: int) -> Any:
        state = new_state(batch_size)
        state.graphed_depth = step
        return state

    generator._init_streaming_state = new_state_without_graph
    if generator._streaming_state is not None:
        generator._streaming_state.graphed_depth = step


def _pick_frame(
    generator: Any,
    client: Client,
    text_token: Tensor,
    transformer_out: Tensor,
    audio_tokens: Tensor,
    audio_provided: Tensor,
) -> Tensor | tuple[Tensor, Tensor]:
    column = (len(text_token), 1)
    tensors = {
        "text_token": text_token[:, None].int(),
        "transformer_hidden": transformer_out[:, 0].float(),
        "audio_target": audio_tokens.int(),
        "audio_provided": audio_provided.to(torch.uint8),
        "seed": torch.randint(2**32, column),  # torch draws it, so `torch.manual_seed` repeats a run.
    }
    inputs = {name: tensor.numpy(force=True) for name, tensor in tensors.items()} | {
        "do_sample": np.full(column, generator.use_sampling, bool),
        "temperature": np.full(column, generator.temp, np.float32),
        "top_k": np.full(column, generator.top_k, np.int32),
    }
    outputs = client.infer(DEPFORMER, inputs, ["frame", "logits"] if generator.return_logits else ["frame"])
    frame = torch.tensor(outputs["frame"], dtype=torch.long, device=text_token.device)
    if generator.return_logits:
        return frame, torch.tensor(outputs["logits"], device=frame.device)
    return frame
