"""Lists the files that a checkpoint of each IndexTTS version consists of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from indextts_runtime.manifest.fine_tune import FineTune

MODELS = {"2.5": "IndexTeam/IndexTTS-2.5", "2.0": "IndexTeam/IndexTTS-2"}
W2V_BERT = "facebook/w2v-bert-2.0"
CAMPPLUS = "funasr/campplus"
MASKGCT = "amphion/MaskGCT"
BIGVGAN = "nvidia/bigvgan_v2_22khz_80band_256x"
QWEN_FOLDER = "qwen0.6bemo4-merge"
QWEN_FILES = [
    "added_tokens.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]
GLOSSARY = "glossary.yaml"


@dataclass(frozen=True)
class OwnFile:
    """Names a file of the IndexTTS repository. `setting` is the key by which config.yaml may rename it."""

    name: str
    setting: str | None = None


@dataclass(frozen=True)
class BorrowedFile:
    """Names a file of another repository, which the official code keeps at `path` under `hf_cache/`."""

    path: str
    repository: str
    name: str


CONFIG = OwnFile("config.yaml")
GPT = OwnFile("gpt.pth", "gpt_checkpoint")
COMMON_FILES: dict[str, OwnFile | BorrowedFile] = {
    "config": CONFIG,
    "gpt": GPT,
    "s2mel": OwnFile("s2mel.pth", "s2mel_checkpoint"),
    "w2v_statistics": OwnFile("wav2vec2bert_stats.pt", "w2v_stat"),
    "prototype_styles": OwnFile("feat1.pt", "spk_matrix"),
    "prototype_emotions": OwnFile("feat2.pt", "emo_matrix"),
    "w2v_config": BorrowedFile("w2v-bert-2.0/config.json", W2V_BERT, "config.json"),
    "w2v": BorrowedFile("w2v-bert-2.0/model.safetensors", W2V_BERT, "model.safetensors"),
    "campplus": BorrowedFile("campplus_cn_common.bin", CAMPPLUS, "campplus_cn_common.bin"),
    "bigvgan_config": BorrowedFile("bigvgan/config.json", BIGVGAN, "config.json"),
    "bigvgan": BorrowedFile("bigvgan/bigvgan_generator.pt", BIGVGAN, "bigvgan_generator.pt"),
}
FILES = {
    "2.5": {
        "vocabulary": OwnFile("multilingual_zh_ja_yue_char_del.tiktoken"),
        "codec": OwnFile("codec.pth"),
        **COMMON_FILES,
    },
    "2.0": {
        "vocabulary": OwnFile("bpe.model", "dataset.bpe_model"),
        "codec": BorrowedFile(
            "semantic_codec_model.safetensors", MASKGCT, "semantic_codec/model.safetensors"
        ),
        **COMMON_FILES,
    },
}


@dataclass(frozen=True)
class AdapterFiles:
    """Says where an adapter's weights are, and its adapter_config.json if PEFT wrote it."""

    weights: Path
    config: Path | None
    strength: float


@dataclass(frozen=True)
class CheckpointFiles:
    """Says where a checkpoint's files are. `paths` has the keys of `FILES`, and perhaps `glossary`."""

    version: str
    paths: dict[str, Path]
    # These are the Qwen model's files by name. There are none unless emotion from text was asked for.
    qwen: dict[str, Path] = field(default_factory=dict)
    # These are laid over the files of `paths`, whose vocabulary is already the fine-tune's.
    fine_tune: FineTune = field(default_factory=FineTune)
    tuned_gpt: Path | None = None
    adapters: list[AdapterFiles] = field(default_factory=list)

    @property
    def published_at(self) -> list[str]:
        """Names the repositories on the hub that hold the official files of this version."""
        borrowed = [file for file in FILES[self.version].values() if isinstance(file, BorrowedFile)]
        return [MODELS[self.version], *(file.repository for file in borrowed)]

    @property
    def overlays(self) -> list[Path]:
        of_adapters = [path for each in self.adapters for path in (each.weights, each.config)]
        return [path for path in [self.tuned_gpt, *of_adapters] if path]

    def __iter__(self) -> Iterator[Path]:
        return iter([*self.paths.values(), *self.qwen.values(), *self.overlays])
