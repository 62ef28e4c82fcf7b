"""Derives checkpoints with the extremes that trained networks have and the kit's tame random weights lack.

Each is a checkpoint of the kit with some tensors edited. The edits in `SAME_FUNCTION` only move powers of two
between layers, so the recordings stay the truth for them.
"""

import math
import shutil

import torch
from safetensors.torch import load_file, save_file

GPT, S2MEL = "gpt.pth", "s2mel.pth"
W2V = "hf_cache/w2v-bert-2.0/model.safetensors"
BIGVGAN = "hf_cache/bigvgan/bigvgan_generator.pt"
CAMPPLUS = "hf_cache/campplus_cn_common.bin"
QUANTIZER = "hf_cache/semantic_codec_model.safetensors"
CHATTERBOX, PERSONAPLEX = "s3gen.safetensors", "model.safetensors"
PAST_FLOAT16 = 2.0**16
OUTLIER = 2.0**9
SUBNORMAL_BITS = 7000  # About 1e-41. As a float it could be flushed to zero on its way in.


class Weights:
    """The files of a checkpoint, loaded as they are asked for, to be changed in place."""

    def __init__(self, directory):
        self.directory, self._files = directory, {}

    def __call__(self, file, prefix=""):
        """The tensors whose names start with `prefix`, by the rest of their names."""
        if file not in self._files:
            path = self.directory / file
            self._files[file] = load_file(path) if path.suffix == ".safetensors" else torch.load(path)
        tensors = self._files[file]
        for key in {S2MEL: ["net", "cfm"], BIGVGAN: ["generator"]}.get(file, []):
            tensors = tensors[key]
        return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}

    def flow_layer(self, index):
        return self(S2MEL, f"estimator.transformer.layers.{index}.")

    def save(self):
        for file, tensors in self._files.items():
            partial = self.directory / f"{file}.partial"
            (save_file if file.endswith(".safetensors") else torch.save)(tensors, partial)
            partial.replace(self.directory / file)


def derive(source, directory, edits):
    shutil.copytree(source, directory)
    weights = Weights(directory)
    for edit in edits:
        edit(weights)
    weights.save()


def scale(tensors, layer, factor, rows=slice(None)):
    """Multiplies some outputs of a layer, or of a norm."""
    for part in ("weight", "weight_g", "bias"):
        if f"{layer}.{part}" in tensors:
            tensors[f"{layer}.{part}"][rows] *= factor


def flow_scores_of_48000(weights):
    """What a port that has run the official IndexTTS-2.5 reports."""
    qkv = weights.flow_layer(0)["attention.wqkv.weight"]
    qkv[: 2 * qkv.shape[1]] *= 75


def flow_past_float16(weights):
    layer = weights.flow_layer(1)
    layer["feed_forward.w3.weight"] *= PAST_FLOAT16
    layer["feed_forward.w2.weight"] /= PAST_FLOAT16


def flow_outliers(weights):
    layer = weights.flow_layer(2)
    width = layer["attention.wqkv.weight"].shape[1]
    scale(layer, "attention_norm.project_layer", OUTLIER, [3, width + 3])
    layer["attention.wqkv.weight"][:, 3] /= OUTLIER


def others_past_float16(weights):
    """The talker's keys and values, and so its cache, w2v-BERT's values, and a vocoder convolution."""
    gpt = weights(GPT, "gpt.h.1.attn.")
    width = len(gpt["c_attn.weight"])
    for tensor in (gpt["c_attn.weight"], gpt["c_attn.bias"]):
        tensor[..., :width] /= PAST_FLOAT16
        tensor[..., width:] *= PAST_FLOAT16
    gpt["c_proj.weight"] /= PAST_FLOAT16

    w2v = weights(W2V, "encoder.layers.3.self_attn.")
    scale(w2v, "linear_v", PAST_FLOAT16)
    w2v["linear_out.weight"] /= PAST_FLOAT16

    _scale_through_snake(weights(BIGVGAN, "resblocks.0."), PAST_FLOAT16)


def below_float16(weights):
    """Values so small that float16 keeps few of their bits, or none."""
    layer = weights.flow_layer(3)
    layer["feed_forward.w3.weight"] *= 2.0**-22
    layer["feed_forward.w2.weight"] /= 2.0**-22
    _scale_through_snake(weights(BIGVGAN, "resblocks.4."), 2.0**-18)


def _scale_through_snake(block, factor):
    """The activation commutes with a factor if its frequency is divided by it and its gain multiplied."""
    scale(block, "convs1.0", factor)
    block["activations.1.act.alpha"] -= math.log(factor)
    damping = block["activations.1.act.beta"]
    damping.copy_(((damping.double().exp() + 1e-9) / factor - 1e-9).log())
    block["convs2.0.weight_g"] /= factor


def other_outliers(weights):
    gpt = weights(GPT, "gpt.h.0.")
    scale(gpt, "ln_2", OUTLIER, [5, 70])
    gpt["mlp.c_fc.weight"][[5, 70]] /= OUTLIER
    w2v = weights(W2V, "encoder.layers.8.")
    scale(w2v, "ffn1_layer_norm", OUTLIER, 7)
    w2v["ffn1.intermediate_dense.weight"][:, 7] /= OUTLIER


def _conformer_attentions(weights):
    """A layer of w2v-BERT, and of the conformers for speaker and emotion."""
    conformers = [f"{kind}conditioning_encoder.encoders.1.self_attn." for kind in ("", "emo_")]
    return [weights(W2V, "encoder.layers.15.self_attn."), *(weights(GPT, name) for name in conformers)]


def sharp_scores(weights):
    """Scores that spread from -1e6 to 1e6, in one layer of each kind, so that each query picks one key."""
    for attention in _conformer_attentions(weights):
        scale(attention, "linear_q", 500)
        scale(attention, "linear_k", 500)
    for kind in ("", "emo_"):
        perceiver = weights(GPT, f"{kind}perceiver_encoder.layers.0.0.")
        perceiver["to_q.weight"] *= 6e5
    gpt = weights(GPT, "gpt.h.1.attn.")
    gpt["c_attn.weight"][:, : 2 * len(gpt["c_attn.weight"])] *= 500
    qkv = weights.flow_layer(0)["attention.wqkv.weight"]
    qkv[: 2 * qkv.shape[1]] *= 500


def _offset(query, key, heads):
    """Makes the last channel of each head add 1e6 to all its scores, or in every other head -1e6."""
    size = len(query) // heads
    amount = (1.01e6 * size**0.5) ** 0.5
    query[size - 1 :: size] = amount
    key[size - 1 :: size] = amount * (-1) ** torch.arange(1, heads + 1)


def _offset_biased_attention(attention, heads):
    size = len(attention["linear_q.bias"]) // heads
    attention["linear_q.weight"][size - 1 :: size] = attention["linear_k.weight"][size - 1 :: size] = 0
    _offset(attention["linear_q.bias"], attention["linear_k.bias"], heads)


def offset_scores(weights):
    """All of a query's scores lie near 1e6 or near -1e6, where they are lower than any additive mask."""
    for attention, heads in zip(_conformer_attentions(weights), (2, 2, 4), strict=True):
        _offset_biased_attention(attention, heads)
    gpt = weights(GPT, "gpt.h.1.attn.")
    width = len(gpt["c_attn.weight"])
    gpt["c_attn.weight"][:, 23 : 2 * width : 24] = 0
    _offset(*gpt["c_attn.bias"].chunk(3)[:2], heads=3)

    # The flow model's projection has no bias, so the norm before it makes one channel constant.
    flow = weights.flow_layer(0)
    width = flow["attention.wqkv.weight"].shape[1]
    scale(flow, "attention_norm.project_layer", 0, [0, width])
    flow["attention_norm.project_layer.bias"][width] = 1
    _offset(*flow["attention.wqkv.weight"][:, 0].chunk(3)[:2], heads=5)


def extreme_snakes(weights):
    """Frequencies from 1e-5 to 400, and gains from 1e-5 to 150. Both are stored as logarithms."""
    for block in (0, 7):
        snake = weights(BIGVGAN, f"resblocks.{block}.activations.2.act.")
        snake["alpha"][:5] = torch.tensor([6, 6, -12, -12, -3])
        snake["beta"][:5] = torch.tensor([0, 12, -5, 12, -5])


def dead_channels(weights):
    """Zeros, and the subnormal numbers that weight decay leaves on its way there."""
    flow, gpt = weights.flow_layer(2), weights(GPT, "gpt.h.2.")
    flow["feed_forward.w1.weight"][:64] = 0
    flow["feed_forward.w2.weight"].view(torch.int32)[:, 64:128] = SUBNORMAL_BITS
    flow["attention.wo.weight"][:] = 0
    scale(gpt, "ln_2", 0, slice(64))
    gpt["mlp.c_fc.weight"].view(torch.int32)[:, :64] = SUBNORMAL_BITS
    scale(weights(W2V, "encoder.layers.2."), "conv_module.pointwise_conv1", 0)
    scale(weights(BIGVGAN, "resblocks.1."), "convs1.1", 0, slice(40))
    scale(weights(CAMPPLUS), "xvector.out_nonlinear.batchnorm", 0, slice(4))
    campplus = weights(CAMPPLUS, "xvector.tdnn.")
    campplus["linear.weight"][:4] = 0
    campplus["nonlinear.batchnorm.running_mean"][:4] = campplus["nonlinear.batchnorm.running_var"][:4] = 0


def near_ties(weights):
    """Each codebook entry gets a twin of the same direction, up to rounding, and another length."""
    entries = weights(QUANTIZER)["quantizer.quantizers.0.codebook.weight"]
    entries[1::2] = 1.3 * entries[:-1:2]


def flow_encoder_scores(weights):
    """Gives the first layer sharp scores, and a later one offset scores.

    Float32 rounds an offset score by 0.06. Before the sharp layer, such rounding would change which keys that
    layer picks, and no float32 program could be held to the float64 result.
    """
    sharp = weights(CHATTERBOX, "flow.encoder.encoders.0.self_attn.")
    scale(sharp, "linear_q", 500)
    scale(sharp, "linear_k", 500)
    _offset_biased_attention(weights(CHATTERBOX, "flow.encoder.up_encoders.0.self_attn."), heads=8)


def depformer_scores(weights):
    layer = weights(PERSONAPLEX, "depformer.layers.0.self_attn.")
    steps, outputs = layer["in_proj_weight"].unflatten(0, (16, 3, -1)), layer["out_proj.weight"]
    steps[:, :2] *= 1024
    steps[:, 2] *= PAST_FLOAT16
    outputs /= PAST_FLOAT16


# By name: the kit's checkpoint that it is made from, and the edits.
SAME_FUNCTION = {
    "rescaled": (
        "tiny-2.5",
        [flow_past_float16, flow_outliers, others_past_float16, other_outliers, below_float16],
    ),
}
HOSTILE = {
    **SAME_FUNCTION,
    "reported-scores": ("tiny-2.5", [flow_scores_of_48000]),
    "sharp-scores": ("tiny-2.0", [sharp_scores]),
    "offset-scores": ("tiny-2.0", [offset_scores]),
    "worn": ("tiny-2.0", [extreme_snakes, dead_channels, near_ties]),
}
HOSTILE_COMPANIONS = {
    "hostile-flow-encoder": ("flow_encoder", [flow_encoder_scores]),
    "hostile-depformer": ("depformer_tiny", [depformer_scores]),
}
