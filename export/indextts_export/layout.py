"""Which files a checkpoint consists of, and where they are: in a model directory or on the hub."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .config_file import ConfigFile
from .errors import ExportError
from .tensor_file import TensorFile

MODELS = {"2.5": "IndexTeam/IndexTTS-2.5", "2.0": "IndexTeam/IndexTTS-2"}
W2V_BERT = "facebook/w2v-bert-2.0"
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
    """A file of the IndexTTS repository. `setting` is the key by which config.yaml may rename it."""

    name: str
    setting: str | None = None


@dataclass(frozen=True)
class BorrowedFile:
    """A file of another repository, which the official code keeps at `path` under `hf_cache/`."""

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
    "campplus": BorrowedFile("campplus_cn_common.bin", "funasr/campplus", "campplus_cn_common.bin"),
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
            "semantic_codec_model.safetensors", "amphion/MaskGCT", "semantic_codec/model.safetensors"
        ),
        **COMMON_FILES,
    },
}


@dataclass(frozen=True)
class CheckpointFiles:
    version: str
    paths: dict[str, Path]
    qwen: dict[str, Path] = field(default_factory=dict)  # By name. Empty without emotion from text.

    def __iter__(self) -> Iterator[Path]:
        return iter([*self.paths.values(), *self.qwen.values()])


def from_hub(version: str, with_qwen: bool = False) -> CheckpointFiles:
    from . import hub  # Only when needed, as the GPU check runs where its packages are not installed.

    downloader = hub.Downloader()
    paths = {
        role: downloader.fetch(
            file.repository if isinstance(file, BorrowedFile) else MODELS[version], file.name
        )
        for role, file in FILES[version].items()
    }
    qwen = {
        name: downloader.fetch(MODELS[version], f"{QWEN_FOLDER}/{name}") for name in QWEN_FILES if with_qwen
    }
    return CheckpointFiles(version, paths, qwen)


def from_directory(
    directory: Path, expected_version: str | None = None, with_qwen: bool = False
) -> CheckpointFiles:
    if not (directory / CONFIG.name).is_file():
        raise ExportError(f"{directory} is not an IndexTTS model directory: it has no {CONFIG.name}")
    config = ConfigFile(directory / CONFIG.name)
    version = detect_version(TensorFile(_own_path(directory, config, GPT), strip="model/"))
    if expected_version not in (None, version):
        raise ExportError(f"{directory} holds IndexTTS-{version}, but --model asks for {expected_version}")
    files = FILES[version].items()
    paths = {role: _own_path(directory, config, file) for role, file in files if isinstance(file, OwnFile)}
    for role, file in files:
        if isinstance(file, BorrowedFile):
            paths[role] = _borrowed_path(directory / "hf_cache", file)
    if (directory / GLOSSARY).is_file():
        paths["glossary"] = directory / GLOSSARY
    return CheckpointFiles(version, paths, _qwen_files(directory / QWEN_FOLDER) if with_qwen else {})


def _qwen_files(folder: Path) -> dict[str, Path]:
    if not (folder / "config.json").is_file():
        raise ExportError(f"--emotion-text needs {folder}, which comes with the official weights")
    return {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}


def detect_version(gpt: TensorFile) -> str:
    """Goes by the tensors, because an early 2.5 config.yaml says `version: 2.0`."""
    modules = {name.split(".")[0] for name in gpt}
    if modules & {"spk_emb_proj", "lang_embedding"}:
        return "2.5"
    if modules & {"speed_emb", "emo_perceiver_encoder"}:
        return "2.0"
    raise ExportError(
        f"{gpt.path} is neither IndexTTS-2.5 nor IndexTTS-2: it has no 'spk_emb_proj.weight' "
        "and no 'speed_emb.weight'"
    )


def _own_path(directory: Path, config: ConfigFile, file: OwnFile) -> Path:
    named = Path(str(config.get(file.setting, file.name))) if file.setting else Path(file.name)
    candidates = [directory / named]
    if named.is_absolute():  # An early config.yaml has paths of the machine that trained the model.
        candidates += [directory / named.name, directory / file.name]
    for path in candidates:
        try:
            if path.is_file():
                return path
        except PermissionError:
            continue
    raise ExportError(f"{candidates[-1]} is missing")


def _borrowed_path(cache: Path, file: BorrowedFile) -> Path:
    if (cache / file.path).is_file():
        return cache / file.path
    from . import hub

    # Older releases of the official code kept a hub cache in the same folder.
    if cached := hub.cached(file.repository, file.name, cache):
        return cached
    print(f"{cache / file.path} is absent; using {file.name} of {file.repository}, as the official code does")
    try:
        return hub.Downloader().fetch(file.repository, file.name)
    except hub.DownloadError as error:
        raise ExportError(f"{cache / file.path} is missing, and {error.reason}") from error
