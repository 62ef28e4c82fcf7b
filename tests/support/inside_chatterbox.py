"""Runs in chatterbox-tts's own environment: `python inside_chatterbox.py CHECKPOINT HOST:PORT`

The encoder has the checkpoint's weights, here and on the server. All else has the package's random ones.
"""

import sys
from pathlib import Path

import torch
from chatterbox.models.s3gen import S3Gen
from safetensors.torch import load_file

from indextts_client import Client
from indextts_client.companions.chatterbox import use_remote_flow_encoder

LIMIT = 2e-4
checkpoint, url = sys.argv[1:]
weights = load_file(Path(checkpoint, "s3gen.safetensors"))


def mel_of(model, tokens, voice):
    torch.manual_seed(1)  # The decoder draws noise.
    return model.flow_inference(tokens, ref_dict=dict(voice), finalize=True, n_cfm_timesteps=2)


for name, meanflow, batch in [("original", False, 1), ("original", False, 2), ("turbo", True, 1)]:
    torch.manual_seed(0)
    model = S3Gen(meanflow=meanflow).eval()
    assert not model.load_state_dict(weights, strict=False).unexpected_keys
    with torch.inference_mode():
        voice = model.embed_ref(0.1 * torch.randn(48000), 24000)
    tokens = torch.randint(6561, (batch, 40))
    local = mel_of(model, tokens, voice)

    # So that nothing but the server can give the same result.
    torch.nn.init.zeros_(model.flow.encoder_proj.weight)
    torch.nn.init.zeros_(model.flow.spk_embed_affine_layer.weight)
    broken = mel_of(model, tokens, voice)
    with Client(url) as client:
        use_remote_flow_encoder(model.flow, client)
        remote = mel_of(model, tokens, voice)
        sound, _ = model.inference(tokens[:1], ref_dict=dict(voice), n_cfm_timesteps=2)

    difference, without = ((mel - local).abs().max().item() for mel in (remote, broken))
    print(f"{name}, mel {list(local.shape)}: {difference:.1e} apart, and {without:.1e} with no encoder")
    assert remote.shape == local.shape and difference < LIMIT < without / 100
    assert sound.shape == (1, 40 * 960) and sound.isfinite().all()
