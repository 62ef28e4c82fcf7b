"""Finds the files that `--gpt`, `--tokenizer` and `--adapter` name, on this machine or on the hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from indextts_runtime.manifest.fine_tune import FineTune

from ..errors import ExportError
from .adapter import PEFT_CONFIG, base_model_of
from .config_file import ConfigFile
from .declared import declared_case, declared_languages
from .files import CONFIG, MODELS, AdapterFiles, CheckpointFiles
from .locate import detect_version
from .revisions import MAIN, Revisions
from .tensor_file import TensorFile

ON_THE_HUB = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(?:/(?P<path>[^@]*))?(?:@(?P<revision>.+))?")
WEIGHTS = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")
VOCABULARIES = {".model": "2.0", ".tiktoken": "2.5"}
# Of a folder's files, those that match the first pattern that any matches are the candidates.
PREFERRED = {
    "--gpt": (r"gpt\.\w+", r".*gpt.*", r"model.*"),
    "--tokenizer": (),
    "--adapter": (r"adapter_model\.safetensors", r"adapter(_model)?\.\w+", r"(?!.*\.s2mel\.).*"),
}
# One trainer keeps a talker's adapter in NAME.safetensors, and the flow model's beside it under this suffix.
FLOW_SUFFIX = ".s2mel.safetensors"


@dataclass(frozen=True)
class FoundFineTune:
    """Holds a fine-tune's files. `options` find the same files again, from any folder and at any time."""

    options: FineTune
    gpt: Path | None
    vocabulary: Path | None
    adapters: list[AdapterFiles]

    def version(self) -> str | None:
        """Tells which version of IndexTTS it was made from, if any of its files shows that."""
        versions: dict[str, Path] = {}
        if self.gpt:
            tensors = TensorFile(self.gpt)
            if "spk_emb_proj.weight" in tensors or "speed_emb.weight" in tensors:
                versions[detect_version(tensors)] = self.gpt
        if self.vocabulary and self.vocabulary.suffix in VOCABULARIES:
            versions[VOCABULARIES[self.vocabulary.suffix]] = self.vocabulary
        for adapter in self.adapters:
            base = base_model_of(adapter.weights, adapter.config)
            versions |= {version: adapter.weights for version, name in MODELS.items() if name == base}
        if len(versions) > 1:
            raise ExportError(f"{versions['2.0']} is for IndexTTS-2, and {versions['2.5']} for IndexTTS-2.5")
        return next(iter(versions), None)

    def over(self, base: CheckpointFiles) -> CheckpointFiles:
        paths = base.paths | ({"vocabulary": self.vocabulary} if self.vocabulary else {})
        return replace(base, paths=paths, fine_tune=self.options, tuned_gpt=self.gpt, adapters=self.adapters)


@dataclass(frozen=True)
class _Found:
    """Holds the file that an option means, a name for it that does not move, and its companions by name."""

    name: str
    path: Path
    beside: dict[str, Path]

    @classmethod
    def of(cls, name: str, files: list[Path]) -> "_Found":
        return cls(name, files[0], {path.name: path for path in files[1:]})


def find_fine_tune(options: FineTune, revisions: Sequence[str] = ()) -> FoundFineTune:
    """Downloads what is on the hub. Of the values of `--revision`, only `main` applies to a fine-tune."""
    strengths = (
        options.strengths * len(options.adapters) if len(options.strengths) == 1 else options.strengths
    )
    if options.strengths and (not options.adapters or len(strengths) != len(options.adapters)):
        raise ExportError("give --adapter-strength once for all the adapters, or once for each --adapter")
    find = partial(_find, wants_newest=MAIN in revisions)
    gpt = find("--gpt", options.gpt) if options.gpt else None
    vocabulary = find("--tokenizer", options.tokenizer) if options.tokenizer else None
    found = [find("--adapter", adapter) for adapter in options.adapters]

    adapters: dict[Path, AdapterFiles] = {}
    for each, strength in zip(found, strengths or [1.0] * len(found), strict=True):
        adapters[each.path] = AdapterFiles(each.path, each.beside.get(PEFT_CONFIG), strength)
        for name, path in each.beside.items():
            if name.endswith(FLOW_SUFFIX):  # If it is also named by itself, it has its own strength.
                adapters.setdefault(path, AdapterFiles(path, None, strength))

    for config in (each.beside.get(CONFIG.name) for each in [gpt, *found] if each):
        if config:
            options = _with_declarations(options, config)
    names = [each.name if each else "" for each in (gpt, vocabulary)]
    options = replace(options, gpt=names[0], tokenizer=names[1], adapters=[each.name for each in found])
    paths = [each.path if each else None for each in (gpt, vocabulary)]
    return FoundFineTune(options, paths[0], paths[1], list(adapters.values()))


def _with_declarations(options: FineTune, path: Path) -> FineTune:
    """Takes the languages and the letter case from a fine-tune's config.yaml, unless they were given."""
    try:
        config = ConfigFile(path)
    except ExportError:  # A trainer's may hold Python objects, and nothing else is needed of it.
        return options
    return replace(
        options, languages=declared_languages(options, config), letter_case=declared_case(options, config)
    )


def _find(option: str, given: str, wants_newest: bool) -> _Found:
    path = Path(given).expanduser().absolute()
    if path.exists():
        folder, name = (path, "") if path.is_dir() else (path.parent, path.name)
        names = [each.name for each in folder.iterdir() if each.is_file()]
        files = [folder / each for each in _choose(option, given, names, name, folder.name)]
        return _Found.of(str(files[0]), files)
    remote = ON_THE_HUB.fullmatch(given)
    if not remote or path.parent.is_dir() or remote["repository"].endswith((*WEIGHTS, *VOCABULARIES)):
        raise ExportError(
            f"{option} {given} does not exist. A name on the hub is OWNER/NAME[/PATH][@REVISION]"
        )
    revision = remote["revision"] or (MAIN if wants_newest else "")
    return _download(option, given, remote["repository"], PurePosixPath(remote["path"] or ""), revision)


def _download(option: str, given: str, repository: str, path: PurePosixPath, revision: str) -> _Found:
    from . import hub  # It is imported here, as the GPU check runs where its packages are not installed.

    downloader = hub.Downloader(Revisions([f"{repository}={revision}"] if revision else [], repository))
    try:
        listing = [PurePosixPath(name) for name in downloader.list_files(repository)]
        folder, name = (path.parent, path.name) if path in listing else (path, "")
        names = [each.name for each in listing if each.parent == folder]
        chosen = _choose(option, given, names, name, (repository / folder).name)
        wanted = [(repository, str(folder / each)) for each in chosen]
        paths = downloader.fetch_all(wanted)
    except hub.DownloadError as error:
        raise ExportError(
            f"{option} {given} is not on this machine, and {error.reason}. Check the name, set HF_TOKEN if "
            "the repository is private or gated, or set HF_ENDPOINT to a mirror"
        ) from error
    files = [paths[file] for file in wanted]
    commit = files[0].parents[len(folder.parts)].name
    return _Found.of(f"{repository}/{wanted[0][1]}@{commit}", files)


def _choose(option: str, given: str, names: list[str], name: str, folder: str) -> list[str]:
    """Picks from a folder's files the one that is meant, unless `name` says it, and adds its companions."""
    name = name or _only_candidate(option, given, names)
    if option == "--tokenizer" or name.endswith(FLOW_SUFFIX):
        return [name]
    if option == "--gpt":
        return [name, *({CONFIG.name} & {*names})]
    flow = [each for each in (Path(name).stem + FLOW_SUFFIX, folder + FLOW_SUFFIX) if each in names]
    return [name, *flow[:1], *({PEFT_CONFIG, CONFIG.name} & {*names})]


def _only_candidate(option: str, given: str, names: list[str]) -> str:
    suffixes = tuple(VOCABULARIES) if option == "--tokenizer" else WEIGHTS
    candidates = sorted(name for name in names if name.endswith(suffixes))
    preferred = (list(filter(re.compile(pattern).fullmatch, candidates)) for pattern in PREFERRED[option])
    candidates = next(filter(None, preferred), candidates)
    if not candidates:
        raise ExportError(f"{option} {given} has no file that ends in {' or '.join(suffixes)}")
    if len(candidates) > 1:
        raise ExportError(f"{option} {given} has several files, so name one of them: {', '.join(candidates)}")
    return candidates[0]
