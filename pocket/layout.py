"""Writes the trained networks in the official file layout, in half precision."""

import base64
import copy
import json
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
import yaml
from safetensors.torch import save_file
from torch import Tensor, nn

from indextts_export.checkpoint import names
from indextts_export.checkpoint.files import FILES, BorrowedFile
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.checkpoint.weights import Table, load
from indextts_export.networks.bigvgan import BigVgan
from indextts_export.networks.campplus import CamPlus
from indextts_export.networks.conditioner import ConditionerSize, EmotionEncoder
from indextts_export.networks.w2v_bert import SemanticEncoder
from indextts_export.synthetic import nest

from .corpus import SERVED_TOKENS, TOKENS
from .training.s2mel import FLOW, REGULATOR_LAYERS, W2V, Content, FlowModel
from .training.style import STYLE
from .training.talker import MAX_CODES, Talker
from .training.vocoder import SIZE as VOCODER

EMOTION = ConditionerSize(
    W2V.width, width=8, inner=8, heads=1, layers=1, latents=1, latent_width=12, latent_inner=16
)
EMOTIONS = 8


class BlankFile(dict[str, Tensor]):
    """Makes each tensor that export's loader asks it for, under the name by which it is asked."""

    def shaped(self, name: str, shape: tuple[int, ...]) -> Tensor:
        return self.setdefault(name, torch.zeros(shape, dtype=torch.float16))


def store(network: nn.Module, *files: tuple[BlankFile, Table]) -> None:
    """Puts a network's weights into blank files, under the names of an official checkpoint.

    Export's loader builds a twin whose weights are the files' tensors, so copying into the twin fills them.
    """
    twin = load(partial(copy.deepcopy, network), *((cast(TensorFile, file), table) for file, table in files))
    twin.load_state_dict(network.state_dict())


def write_checkpoint(
    directory: Path,
    w2v: SemanticEncoder,
    style: CamPlus,
    talker: Talker,
    content: Content,
    flow: FlowModel,
    vocoder: BigVgan,
) -> None:
    # The model has no emotions, so the encoder is random, and too faint for the talker to notice.
    emotion = EmotionEncoder(EMOTION, talker.size.width)
    for weight in emotion.mix.parameters():
        weight.data *= 0.02

    positions = talker.prompt.positions.weight[: SERVED_TOKENS + 2]
    talker.prompt.positions = nn.Embedding.from_pretrained(positions)

    gpt, s2mel, codec, w2v_bert, statistics, campplus, bigvgan = (BlankFile() for _ in range(7))
    store(talker.speaker, (gpt, names.STYLE_LATENT))
    store(talker.prompt, (gpt, names.PROMPT_WITH_LANGUAGES))
    store(talker.code, (gpt, names.CODE_EMBEDDER))
    store(talker.gpt, (gpt, names.GPT))
    store(emotion, (gpt, names.EMOTION_ENCODER))
    store(content.decoder, (codec, names.CODEC))
    store(content.regulator, (s2mel, names.regulator(REGULATOR_LAYERS)))
    store(flow.context, (s2mel, names.FLOW_CONTEXT))
    store(flow.time, (s2mel, names.FLOW_TIME))
    store(flow.step, (s2mel, names.FLOW_STEP))
    store(w2v, (w2v_bert, names.W2V_BERT), (statistics, names.W2V_STATISTICS))
    store(style, (campplus, names.CAMPPLUS))
    store(vocoder, (bigvgan, names.bigvgan(len(VOCODER.block_kernels))))

    def path(role: str) -> Path:
        file = FILES["2.5"][role]
        if isinstance(file, BorrowedFile):
            found = directory / "hf_cache" / file.path
        else:
            found = directory / file.name
        found.parent.mkdir(parents=True, exist_ok=True)
        return found

    pickled = {
        "gpt": dict(gpt),
        "s2mel": nest(s2mel),
        "codec": {"model": dict(codec)},
        "w2v_statistics": dict(statistics),
        "campplus": dict(campplus),
        "bigvgan": {"generator": dict(bigvgan)},
        "prototype_styles": torch.ones(EMOTIONS, STYLE),
        "prototype_emotions": torch.zeros(EMOTIONS, talker.size.width),
    }
    for role, tensors in pickled.items():
        torch.save(tensors, path(role))
    save_file(w2v_bert, path("w2v"), metadata={"format": "pt"})
    path("vocabulary").write_bytes(
        b"".join(b"%b %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(TOKENS))
    )
    path("config").write_text(yaml.safe_dump(_config(talker, content), sort_keys=False), encoding="utf-8")
    for role, settings in {"w2v_config": W2V_CONFIG, "bigvgan_config": BIGVGAN_CONFIG}.items():
        path(role).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def _config(talker: Talker, content: Content) -> dict[str, Any]:
    gpt, codec = talker.size, content.size
    return {
        "version": 2.5,
        "gpt": {
            "model_dim": gpt.width,
            "heads": gpt.heads,
            "layers": gpt.layers,
            "max_text_tokens": SERVED_TOKENS,
            "max_mel_tokens": MAX_CODES,
            "number_mel_codes": gpt.codes,
            "start_mel_token": codec.codes,
            "stop_mel_token": codec.codes + 1,
            "emo_condition_module": {
                "output_size": EMOTION.width,
                "linear_units": EMOTION.inner,
                "attention_heads": EMOTION.heads,
                "num_blocks": EMOTION.layers,
                "perceiver_mult": 2,
            },
        },
        "semantic_codec": {
            "codebook_size": codec.codes,
            "codebook_dim": codec.code_width,
            "vocos_dim": codec.width,
            "vocos_intermediate_dim": codec.inner,
            "vocos_num_layers": codec.layers,
        },
        "s2mel": {
            "style_encoder": {"dim": STYLE},
            "length_regulator": {"channels": FLOW.condition, "sampling_ratios": [1] * REGULATOR_LAYERS},
            "DiT": {"hidden_dim": FLOW.width, "num_heads": FLOW.heads, "depth": FLOW.layers},
            "wavenet": {
                "num_layers": FLOW.wavenet_layers,
                "kernel_size": FLOW.wavenet_kernel,
                "dilation_rate": FLOW.wavenet_dilation,
            },
        },
        "emo_num": [1] * EMOTIONS,
    }


W2V_CONFIG = {
    "hidden_size": W2V.width,
    "intermediate_size": W2V.inner,
    "num_attention_heads": W2V.heads,
    "conv_depthwise_kernel_size": W2V.kernel,
    "left_max_position_embeddings": W2V.left,
    "right_max_position_embeddings": W2V.right,
    "layer_norm_eps": W2V.eps,
}
BIGVGAN_CONFIG = {
    "upsample_initial_channel": VOCODER.width,
    "upsample_rates": VOCODER.rates,
    "upsample_kernel_sizes": VOCODER.upsample_kernels,
    "resblock_kernel_sizes": VOCODER.block_kernels,
    "resblock_dilation_sizes": VOCODER.block_dilations,
    "snake_logscale": VOCODER.log_scale,
    "use_bias_at_final": VOCODER.final_bias,
    "use_tanh_at_final": VOCODER.final_tanh,
}
