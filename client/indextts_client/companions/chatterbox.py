"""Gives the `chatterbox-tts` package a served flow encoder."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ..sync_client import Client
from . import FLOW_ENCODER

FRAMES_PER_TOKEN = 2
LOOKAHEAD_FRAMES = 6


def use_remote_flow_encoder(flow: Any, client: Client) -> None:
    """Runs the encoder of `model.s3gen.flow` on the server, until `del flow.inference`. Its decoder stays."""
    flow.inference = partial(_tokens_to_mel, flow, client)


@torch.inference_mode()
def _tokens_to_mel(
    flow: Any,
    client: Client,
    token: Tensor,
    token_len: Tensor,
    prompt_token: Tensor,
    prompt_token_len: Tensor,
    prompt_feat: Tensor,
    prompt_feat_len: Tensor | None,
    embedding: Tensor,
    finalize: bool,
    n_timesteps: int = 10,
    **decoder_options: Any,
) -> tuple[Tensor, None]:
    """Replaces `flow.inference`, whose arguments these are. One voice may serve a whole batch."""
    batch = len(token)
    # The caller has made all of the voice's tensors floating point.
    joined = torch.cat([prompt_token.int().expand(batch, -1), token.int()], dim=1)
    lengths = prompt_token_len.int() + token_len.int()
    rows = [tokens[:length] for tokens, length in zip(joined, lengths, strict=True)]
    # The lengths differ, so each row is a request of its own, and the server batches them.
    with ThreadPoolExecutor() as pool:
        encoded = list(pool.map(partial(_encode, client), rows, embedding.expand(batch, -1)))
    mus, speakers = zip(*encoded, strict=True)

    held_back = 0 if finalize else LOOKAHEAD_FRAMES
    mu = pad_sequence([each[: len(each) - held_back] for each in mus], batch_first=True).to(embedding)
    frames, prompt_frames = mu.shape[1], prompt_feat.shape[-2]
    is_real = torch.arange(frames, device=lengths.device) < FRAMES_PER_TOKEN * lengths[:, None] - held_back
    prompt = F.pad(prompt_feat.expand(batch, -1, -1), (0, 0, 0, frames - prompt_frames))
    mel, _ = flow.decoder(
        mu=mu.mT.contiguous(),
        mask=is_real[:, None].to(mu),
        spks=torch.stack(speakers).to(mu),
        cond=prompt.mT.to(mu),
        n_timesteps=n_timesteps,
        **decoder_options,
    )
    return mel[:, :, prompt_frames:], None


def _encode(client: Client, tokens: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor]:
    inputs = {"tokens": tokens, "speaker_embedding": embedding.float()}
    outputs = client.infer(FLOW_ENCODER, {name: x[None].numpy(force=True) for name, x in inputs.items()})
    return torch.tensor(outputs["mu"][0]), torch.tensor(outputs["speaker"][0])
