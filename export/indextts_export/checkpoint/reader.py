"""Opens a checkpoint's files, and works out the size of each network."""

import math
from functools import cached_property

import numpy as np

from indextts_runtime.audio.features import BANDS

from ..networks.bigvgan import BigVganSize
from ..networks.campplus import DILATIONS, CamPlusSize
from ..networks.codec import CodecSize
from ..networks.conditioner import ConditionerSize
from ..networks.flow import FlowSize
from ..networks.gpt import GptSize
from ..networks.w2v_bert import W2vBertSize
from .config_file import ConfigFile
from .declared import declared_case, declared_languages
from .files import CheckpointFiles
from .overlay import lay_over
from .supported import require_supported
from .tensor_file import TensorFile
from .unapplied import refuse_unapplied

TOKENIZER_OF_VERSION = {"2.0": "sentencepiece", "2.5": "tiktoken"}
SPARE_CODE_POSITIONS = 3  # The official table has rows for the start, the stop and a conditioning input.


class Checkpoint:
    """Holds the tensors of an IndexTTS checkpoint, and gives the dimensions of each of its networks.

    A dimension that fine-tunes change comes from the tensors. Any other comes from the configuration where
    that states it, so when a tensor has the wrong shape, the error names that tensor and not the others.
    """

    def __init__(self, files: CheckpointFiles) -> None:
        self.files = files
        self.version = files.version
        self.paths = files.paths
        self.tokenizer = TOKENIZER_OF_VERSION[self.version]
        self.config = ConfigFile(self.paths["config"])
        self.w2v_config = ConfigFile(self.paths["w2v_config"])
        self.bigvgan_config = ConfigFile(self.paths["bigvgan_config"])
        require_supported(self.config, self.w2v_config, self.bigvgan_config)

        self.gpt = TensorFile(self.paths["gpt"])
        self.s2mel = TensorFile(self.paths["s2mel"])
        self.codec = TensorFile(self.paths["codec"])
        self.w2v = TensorFile(self.paths["w2v"])
        self.w2v_statistics = TensorFile(self.paths["w2v_statistics"])
        self.campplus = TensorFile(self.paths["campplus"])
        self.bigvgan = TensorFile(self.paths["bigvgan"])
        self.changes = lay_over(self.gpt, self.s2mel, files)
        for file in (self.gpt, self.s2mel, self.codec, self.w2v, self.campplus, self.bigvgan):
            refuse_unapplied(file)
        self.languages = declared_languages(files.fine_tune, self.config)
        self.letter_case = declared_case(files.fine_tune, self.config)

        self.style_width = self.config.count("s2mel.style_encoder.dim")
        self.max_codes = self.gpt.size("mel_pos_embedding.emb.weight") - SPARE_CODE_POSITIONS
        self.start_code = self.config.count("gpt.start_mel_token")
        self.stop_code = self.config.count("gpt.stop_mel_token")

    @property
    def is_fine_tuned(self) -> bool:
        return bool(self.files.fine_tune.arguments or self.changes or self.languages)

    @cached_property
    def gpt_size(self) -> GptSize:
        setting = self.config.count
        return GptSize(
            width=setting("gpt.model_dim"),
            heads=setting("gpt.heads"),
            # Fine-tunes change these sizes, and do not always say so in config.yaml.
            layers=self.gpt.count("gpt.h.") or setting("gpt.layers"),
            text_ids=self.gpt.size("text_embedding.weight"),
            languages=self.gpt.size("lang_embedding.weight") if "lang_embedding.weight" in self.gpt else 1,
            text_positions=self.gpt.size("text_pos_embedding.emb.weight"),
            codes=setting("gpt.number_mel_codes"),
            code_positions=self.max_codes + SPARE_CODE_POSITIONS,
        )

    @cached_property
    def w2v_size(self) -> W2vBertSize:
        setting = self.w2v_config.count
        return W2vBertSize(
            input=2 * BANDS,
            width=setting("hidden_size"),
            inner=setting("intermediate_size"),
            heads=setting("num_attention_heads"),
            kernel=setting("conv_depthwise_kernel_size"),
            left=setting("left_max_position_embeddings"),
            right=setting("right_max_position_embeddings"),
            eps=self.w2v_config.get("layer_norm_eps"),
        )

    @cached_property
    def campplus_size(self) -> CamPlusSize:
        local = "xvector.block1.tdnnd1.cam_layer.linear_local.weight"
        return CamPlusSize(
            head=self.campplus.size("head.conv1.weight"),
            stem=self.campplus.size("xvector.tdnn.linear.weight"),
            growth=self.campplus.size(local),
            bottleneck=self.campplus.size(local, 1),
            layers=tuple(self._campplus_layers(block + 1) for block in range(len(DILATIONS))),
            style=self.style_width,
        )

    def _campplus_layers(self, block: int) -> int:
        """Counts a block's layers, whose tensors are named `xvector.block1.tdnnd1` and so on."""
        layers = {name.split(".")[2] for name in self.campplus if name.startswith(f"xvector.block{block}.")}
        return max((int(layer.removeprefix("tdnnd")) for layer in layers), default=1)

    @cached_property
    def speaker_size(self) -> ConditionerSize:
        latents = self.config.get("gpt.condition_num_latent", 32)
        return self._conditioner_size("gpt.condition_module", latents, self.gpt_size.width)

    @cached_property
    def emotion_size(self) -> ConditionerSize:
        width = self.gpt.size("emo_perceiver_encoder.latents", 1)
        return self._conditioner_size("gpt.emo_condition_module", 1, width)

    def _conditioner_size(self, section: str, latents: int, latent_width: int) -> ConditionerSize:
        setting = self.config.count
        return ConditionerSize(
            features=self.w2v_size.width,
            width=setting(f"{section}.output_size"),
            inner=setting(f"{section}.linear_units"),
            heads=setting(f"{section}.attention_heads"),
            layers=setting(f"{section}.num_blocks"),
            latents=latents,
            latent_width=latent_width,
            latent_inner=latent_width * setting(f"{section}.perceiver_mult") * 2 // 3,
        )

    @cached_property
    def codec_size(self) -> CodecSize:
        setting = self.config.count
        return CodecSize(
            features=self.w2v_size.width,
            codes=setting("semantic_codec.codebook_size"),
            code_width=setting("semantic_codec.codebook_dim"),
            width=setting("semantic_codec.vocos_dim"),
            inner=setting("semantic_codec.vocos_intermediate_dim"),
            layers=setting("semantic_codec.vocos_num_layers"),
        )

    @cached_property
    def latent_widths(self) -> list[int]:
        """Returns the input widths of the three layers that project a talker's latent for the codec."""
        return [self.gpt_size.width, *(self.s2mel.size(f"net/gpt_layer/{i}.weight") for i in range(2))]

    @cached_property
    def regulator_layers(self) -> int:
        return len(self.config.get("s2mel.length_regulator.sampling_ratios"))

    @cached_property
    def flow_size(self) -> FlowSize:
        setting = self.config.count
        width = setting("s2mel.DiT.hidden_dim")
        return FlowSize(
            mels=BANDS,
            condition=setting("s2mel.length_regulator.channels"),
            style=self.style_width,
            width=width,
            inner=math.ceil((8 * width // 3) / 256) * 256,  # SwiGLU takes 8/3 of the width, rounded up.
            heads=setting("s2mel.DiT.num_heads"),
            layers=setting("s2mel.DiT.depth"),
            wavenet_layers=setting("s2mel.wavenet.num_layers"),
            wavenet_kernel=setting("s2mel.wavenet.kernel_size"),
            wavenet_dilation=setting("s2mel.wavenet.dilation_rate"),
        )

    @cached_property
    def bigvgan_size(self) -> BigVganSize:
        setting = self.bigvgan_config.get
        return BigVganSize(
            mels=BANDS,
            width=setting("upsample_initial_channel"),
            rates=setting("upsample_rates"),
            upsample_kernels=setting("upsample_kernel_sizes"),
            block_kernels=setting("resblock_kernel_sizes"),
            block_dilations=setting("resblock_dilation_sizes"),
            log_scale=setting("snake_logscale"),
            final_bias=setting("use_bias_at_final", True),
            final_tanh=setting("use_tanh_at_final", True),
        )

    def emotion_prototypes(self) -> dict[str, np.ndarray]:
        """Returns, for each of the eight emotions, some speakers' styles and their emotion vectors."""
        counts = self.config.get("emo_num")
        styles = TensorFile(self.paths["prototype_styles"]).only_tensor((sum(counts), self.style_width))
        emotions = TensorFile(self.paths["prototype_emotions"]).only_tensor(
            (sum(counts), self.gpt_size.width)
        )
        return {"counts": np.array(counts), "styles": styles.numpy(), "emotions": emotions.numpy()}
