"""Maps each network's tensors to their names in the official files. `weights.Table` gives the notation."""

from .weights import Table, Transposed


def under(ours: str, theirs: str, table: dict[str, str]) -> dict[str, str]:
    """Prefixes both sides of a table. A `Transposed` name stays one."""
    return {ours + key: type(name)(theirs + name) for key, name in table.items()}


def _feed_forward(ours: str, norm: str, up: str, down: str) -> dict[str, str]:
    return {f"{ours}.norm": norm, f"{ours}.up": up, f"{ours}.down": down}


_ATTENTION = {"query": "linear_q", "key": "linear_k", "value": "linear_v", "out": "linear_out"}
_CONVOLUTION = {"up": "pointwise_conv1", "depthwise": "depthwise_conv", "down": "pointwise_conv2"}

W2V_STATISTICS: Table = {"mean": "mean", "variance": "var"}
W2V_BERT: Table = {
    "w2v_bert.norm": "feature_projection.layer_norm",
    "w2v_bert.project": "feature_projection.projection",
    **under(
        "w2v_bert.layers.#.",
        "encoder.layers.{}.",
        {
            **_feed_forward("before", "ffn1_layer_norm", "ffn1.intermediate_dense", "ffn1.output_dense"),
            **under("attention.", "self_attn.", _ATTENTION),
            "attention.norm": "self_attn_layer_norm",
            "attention.distances": "self_attn.distance_embedding",
            **under("convolution.", "conv_module.", _CONVOLUTION),
            "convolution.norm": "conv_module.layer_norm",
            "convolution.inner_norm": "conv_module.depthwise_layer_norm",
            **_feed_forward("after", "ffn2_layer_norm", "ffn2.intermediate_dense", "ffn2.output_dense"),
            "norm": "final_layer_norm",
        },
    ),
}

_CAMPPLUS_RESIDUAL = {
    "first.conv": "conv1",
    "first.norm": "bn1",
    "second.conv": "conv2",
    "second.norm": "bn2",
    "shortcut.conv": "shortcut.0",
    "shortcut.norm": "shortcut.1",
}
_CAMPPLUS_LAYER = {
    "squeeze.norm": "nonlinear1.batchnorm",
    "squeeze.conv": "linear1",
    "norm": "nonlinear2.batchnorm",
    "local": "cam_layer.linear_local",
    "gate_in": "cam_layer.linear1",
    "gate_out": "cam_layer.linear2",
}
CAMPPLUS: Table = {
    "enter.conv": "head.conv1",
    "enter.norm": "head.bn1",
    **{
        f"residuals.#.{ours}": lambda i, name=name: f"head.layer{i // 2 + 1}.{i % 2}.{name}"
        for ours, name in _CAMPPLUS_RESIDUAL.items()
    },
    "leave.conv": "head.conv2",
    "leave.norm": "head.bn2",
    "stem": "xvector.tdnn.linear",
    "stem_norm": "xvector.tdnn.nonlinear.batchnorm",
    **{
        f"blocks.#.layers.#.{ours}": lambda block, i, name=name: (
            f"xvector.block{block + 1}.tdnnd{i + 1}.{name}"
        )
        for ours, name in _CAMPPLUS_LAYER.items()
    },
    "blocks.#.squeeze.norm": lambda block: f"xvector.transit{block + 1}.nonlinear.batchnorm",
    "blocks.#.squeeze.conv": lambda block: f"xvector.transit{block + 1}.linear",
    "norm": "xvector.out_nonlinear.batchnorm",
    "style": "xvector.dense.linear",
    "style_norm": "xvector.dense.nonlinear.batchnorm",
}

POSITION_LAYER = {
    **under("attention.", "self_attn.", _ATTENTION),
    "attention.norm": "norm_mha",
    "attention.position": "self_attn.linear_pos",
    "attention.content_bias": "self_attn.pos_bias_u",
    "attention.position_bias": "self_attn.pos_bias_v",
    **_feed_forward("feed_forward", "norm_ff", "feed_forward.w_1", "feed_forward.w_2"),
}
_CONFORMER = {
    "subsample.conv": "embed.conv.0",
    "subsample.project": "embed.out.0",
    "positions": "embed.pos_enc.pe",
    "norm": "after_norm",
    **under(
        "layers.#.",
        "encoders.{}.",
        {
            **POSITION_LAYER,
            **under("convolution.", "conv_module.", _CONVOLUTION),
            "convolution.norm": "norm_conv",
            "convolution.inner_norm": "conv_module.norm",
            "norm": "norm_final",
        },
    ),
}
_PERCEIVER = {
    "project": "proj_context",
    "latents": "latents",
    "layers.#.query": "layers.{}.0.to_q",
    "layers.#.key_value": "layers.{}.0.to_kv",
    "layers.#.out": "layers.{}.0.to_out",
    "layers.#.up": "layers.{}.1.0",
    "layers.#.down": "layers.{}.1.2",
    "norm.weight": "norm.gamma",
}
SPEAKER_CONDITIONER = {
    **under("conformer.", "conditioning_encoder.", _CONFORMER),
    **under("", "perceiver_encoder.", _PERCEIVER),
}
EMOTION_ENCODER: Table = {
    **under("conditioner.", "emo_", SPEAKER_CONDITIONER),
    "project": "emovec_layer",
    "mix": "emo_layer",
}
STYLE_LATENT: Table = {"project": "spk_emb_proj"}

_TEXT = {"text": "text_embedding", "positions": "text_pos_embedding.emb"}
PROMPT_WITH_SPEEDS: Table = {**_TEXT, "speeds": "speed_emb.weight", "languages": None}
PROMPT_WITH_LANGUAGES: Table = {**_TEXT, "speeds": None, "languages": "lang_embedding"}
CODE_EMBEDDER: Table = {"codes": "mel_embedding", "positions": "mel_pos_embedding.emb"}
GPT: Table = {
    **under(
        "layers.#.",
        "gpt.h.{}.",
        {
            "norm": "ln_1",
            "qkv": Transposed("attn.c_attn"),
            "out": Transposed("attn.c_proj"),
            **_feed_forward("feed_forward", "ln_2", Transposed("mlp.c_fc"), Transposed("mlp.c_proj")),
        },
    ),
    "norm": "gpt.ln_f",
    "latent_norm": "final_norm",
    "head": "mel_head",
}

_CONVNEXT = {
    "enter": "0.embed",
    "enter_norm": "0.norm",
    **under(
        "layers.#.",
        "0.convnext.{}.",
        {
            "depthwise": "dwconv",
            **_feed_forward("feed_forward", "norm", "pwconv1", "pwconv2"),
            "scale": "gamma",
        },
    ),
    "leave_norm": "0.final_layer_norm",
    "leave": "1",
}
CODEC: Table = {
    **under("encoder.", "encoder.", _CONVNEXT),
    **under("decoder.", "decoder.", _CONVNEXT),
    "narrow": "quantizer.quantizers.0.in_project",
    "codebook.entries": "quantizer.quantizers.0.codebook",
    "codebook.widen": "quantizer.quantizers.0.out_project",
    "smooth": "up",
}
LATENT_PROJECTION: Table = {"project.#": "net/gpt_layer/{}"}


def regulator(layers: int) -> Table:
    return {
        "enter": "net/length_regulator/content_in_proj",
        "layers.#.conv": lambda i: f"net/length_regulator/model.{3 * i}",
        "layers.#.norm": lambda i: f"net/length_regulator/model.{3 * i + 1}",
        "leave": f"net/length_regulator/model.{3 * layers}",
    }


ESTIMATOR = "net/cfm/estimator."
_TIME = {"frequencies": "freqs", "up": "mlp.0", "down": "mlp.2"}
FLOW_CONTEXT: Table = under("", ESTIMATOR, {"condition": "cond_projection", "merge": "cond_x_merge_linear"})
FLOW_TIME: Table = under(
    "",
    ESTIMATOR,
    {
        **under("embedding.", "t_embedder.", _TIME),
        **under("wavenet_embedding.", "t_embedder2.", _TIME),
        "attention_norms.#": "transformer.layers.{}.attention_norm.project_layer",
        "feed_forward_norms.#": "transformer.layers.{}.ffn_norm.project_layer",
        "transformer_norm": "transformer.norm.project_layer",
        "wavenet": "wavenet.cond_layer.conv.conv",
        "last_norm": "final_layer.adaLN_modulation.1",
    },
)
FLOW_STEP: Table = under(
    "estimator.",
    ESTIMATOR,
    {
        "merge": "cond_x_merge_linear",
        **under(
            "transformer.layers.#.",
            "transformer.layers.{}.",
            {
                "skip": "skip_in_linear",
                "attention_norm.norm": "attention_norm.norm",
                "qkv": "attention.wqkv",
                "out": "attention.wo",
                "feed_forward_norm.norm": "ffn_norm.norm",
                "gate": "feed_forward.w1",
                "up": "feed_forward.w3",
                "down": "feed_forward.w2",
            },
        ),
        "transformer.norm.norm": "transformer.norm.norm",
        "skip": "skip_linear",
        "wavenet_in": "conv1",
        "wavenet.gates.#": "wavenet.in_layers.{}.conv.conv",
        "wavenet.mixes.#": "wavenet.res_skip_layers.{}.conv.conv",
        "bypass": "res_projection",
        "project": "final_layer.linear",
        "to_mel": "conv2",
    },
)

_SNAKE = {
    "frequency": "act.alpha",
    "damping": "act.beta",
    "up_filter": "upsample.filter",
    "down_filter": "downsample.lowpass.filter",
}


def bigvgan(blocks_per_stage: int) -> Table:
    # The checkpoint numbers the blocks of all stages in one list, and a block's activations in another.
    residual = {
        "first": "convs1.{index}",
        "second": "convs2.{index}",
        **under("first_snake.", "activations.{even}.", _SNAKE),
        **under("second_snake.", "activations.{odd}.", _SNAKE),
    }
    return {
        "enter": "conv_pre",
        "stages.#.upsample": "ups.{}.0",
        **{
            f"stages.#.blocks.#.#.{ours}": lambda stage, block, i, name=name: (
                f"resblocks.{stage * blocks_per_stage + block}."
                + name.format(index=i, even=2 * i, odd=2 * i + 1)
            )
            for ours, name in residual.items()
        },
        **under("snake.", "activation_post.", _SNAKE),
        "leave": "conv_post",
    }
