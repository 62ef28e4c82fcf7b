"""Finds a checkpoint's files, in a model directory or on the Hugging Face hub."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import ExportError
from .config_file import ConfigFile
from .files import (
    CONFIG,
    FILES,
    GLOSSARY,
    GPT,
    MODELS,
    QWEN_FILES,
    QWEN_FOLDER,
    BorrowedFile,
    CheckpointFiles,
    OwnFile,
)
from .revisions import MAIN, Revisions
from .tensor_file import TensorFile


def from_hub(
    version: str,
    with_qwen: bool = False,
    revisions: Sequence[str] = (),
    check: Callable[[int, dict[Path, int]], None] | None = None,
) -> CheckpointFiles:
    """Downloads what is not cached. `revisions` are the values of `--revision`, and `check` may refuse."""
    from . import hub  # It is imported here, as the GPU check runs where its packages are not installed.

    own = MODELS[version]
    files = {
        role: (file.repository if isinstance(file, BorrowedFile) else own, file.name)
        for role, file in FILES[version].items()
    }
    qwen = {name: (own, f"{QWEN_FOLDER}/{name}") for name in QWEN_FILES if with_qwen}
    paths = hub.Downloader(Revisions(revisions, own), check).fetch_all([*files.values(), *qwen.values()])
    return CheckpointFiles(
        version,
        {role: paths[file] for role, file in files.items()},
        {name: paths[file] for name, file in qwen.items()},
    )


def from_directory(
    directory: Path,
    expected_version: str | None = None,
    with_qwen: bool = False,
    revisions: Sequence[str] = (),
) -> CheckpointFiles:
    """Finds the files in a model directory. `revisions` apply to the borrowed files that it lacks."""
    if not (directory / CONFIG.name).is_file():
        raise ExportError(f"{directory} is not an IndexTTS model directory: it has no {CONFIG.name}")
    config = ConfigFile(directory / CONFIG.name)
    version = detect_version(TensorFile(_own_path(directory, config, GPT)))
    if expected_version not in (None, version):
        raise ExportError(f"{directory} holds IndexTTS-{version}, but --model asks for {expected_version}")
    files = FILES[version].items()
    # The model's own files come first, so that a missing one is reported before anything is downloaded.
    paths = {role: _own_path(directory, config, file) for role, file in files if isinstance(file, OwnFile)}
    chosen = Revisions(revisions, MODELS[version])
    for role, file in files:
        if isinstance(file, BorrowedFile):
            paths[role] = _borrowed_path(directory / "hf_cache", file, chosen)
    if (directory / GLOSSARY).is_file():
        paths["glossary"] = directory / GLOSSARY
    return CheckpointFiles(version, paths, _qwen_files(directory / QWEN_FOLDER) if with_qwen else {})


def _qwen_files(folder: Path) -> dict[str, Path]:
    if not (folder / "config.json").is_file():
        raise ExportError(f"--emotion-text needs {folder}, which comes with the official weights")
    return {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}


def detect_version(gpt: TensorFile) -> str:
    """Tells the version by the tensors, because an early 2.5 config.yaml says `version: 2.0`."""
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
    for path in [*candidates, *(each.with_suffix(".safetensors") for each in candidates)]:
        try:
            if path.is_file():
                return path
        except PermissionError:
            continue
    raise ExportError(f"{candidates[-1]} is missing")


def _borrowed_path(cache: Path, file: BorrowedFile, revisions: Revisions) -> Path:
    for path in (cache / file.path, (cache / file.path).with_suffix(".safetensors")):
        if path.is_file():
            return path
    from . import hub

    # Older releases of the official code kept a hub cache in the same folder.
    if cached := hub.cached(file.repository, file.name, MAIN, cache):
        return cached
    print(f"{cache / file.path} is absent; using {file.name} of {file.repository}, as the official code does")
    try:
        return hub.Downloader(revisions).fetch(file.repository, file.name)
    except hub.DownloadError as error:
        raise ExportError(
            f"{cache / file.path} is missing, and {error.reason}. Put the file there, set HF_ENDPOINT to a "
            "mirror, or try --revision main"
        ) from error
