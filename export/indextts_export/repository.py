"""The export command: from a checkpoint's files to a complete model repository."""

import hashlib
import shutil
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from indextts_runtime import emotion
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest import Manifest, S2MelFacts, TalkerFacts, TextFacts
from indextts_runtime.onnx_engine import OnnxEngine
from indextts_runtime.text.frontend import TOKENIZERS

from .checkpoint import Checkpoint
from .errors import ExportError
from .graph import Graph
from .graphs import Variant, load_graphs
from .layout import CheckpointFiles
from .onnx_export import write_onnx
from .staging import staged
from .verify import verify

PACKAGE = Path(__file__).parent


def model_folders() -> Path:
    """A wheel carries `model_repository/` inside this package. In a checkout it is at the top."""
    packaged = PACKAGE / "model_repository"
    return packaged if packaged.is_dir() else PACKAGE.parents[1] / "model_repository"


def export(files: CheckpointFiles, destination: Path, skip_if_current: bool = False) -> None:
    origin = fingerprint(files)
    if skip_if_current and _origin_of(destination) == origin:
        print(f"{destination} is up to date")
        return
    with staged(destination) as root:
        source = Checkpoint(files)
        graphs, variant = load_graphs(source)
        print(f"Exporting IndexTTS-{source.version} to {destination}", flush=True)
        shutil.copytree(
            model_folders(), root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
        (root / "voice_encoder" / "1").mkdir()  # Triton wants a version folder even for an ensemble.
        text = _write_vocabulary(source, variant, root)
        np.savez(root / emotion.PROTOTYPES, allow_pickle=False, **source.emotion_prototypes())
        paths = {}
        for number, graph in enumerate(graphs, 1):
            print(f"  [{number:2}/{len(graphs)}] {graph.name:17}", end="", flush=True)
            paths[graph.name] = _write_graph(graph, root)
        Manifest(
            model=source.version,
            exporter=version("indextts-triton"),
            origin=origin,
            engine="onnxruntime",
            precision="float32",
            text=text,
            talker=_talker_facts(source, variant),
            s2mel=S2MelFacts(
                frames_per_code=variant.frames_per_code, vocoder_reach=source.bigvgan_size.reach
            ),
            graphs=paths,
            files={
                str(path.relative_to(root)): path.stat().st_size
                for path in sorted(root.rglob("*"))
                # Users may tune a model's config.pbtxt or replace the default voice.
                if path.is_file() and path.suffix not in (".pbtxt", ".py", ".wav")
            },
        ).save(root)
    print(f"Wrote {destination}")


def fingerprint(files: CheckpointFiles) -> str:
    """Changes with the checkpoint's files and with the exporter's code."""
    digest = hashlib.sha256()
    for path in files.paths.values():
        status = path.stat()
        digest.update(f"{status.st_size}:{status.st_mtime_ns};".encode())
    for path in sorted({*PACKAGE.rglob("*.py"), *model_folders().rglob("*.p[yb]*")}):
        if path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _origin_of(repository: Path) -> str | None:
    try:
        return Manifest.load(repository).origin
    except SetupError:
        return None


def _write_graph(graph: Graph, root: Path) -> str:
    began = time.monotonic()
    path = f"{graph.model}/1/{graph.name}.onnx"
    write_onnx(graph, root / path)
    error = verify(graph, OnnxEngine.open(root / path))
    print(f"{time.monotonic() - began:4.0f} s, differs from torch by {error:.0e}", flush=True)
    return path


def _write_vocabulary(source: Checkpoint, variant: Variant, root: Path) -> TextFacts:
    original = source.paths["vocabulary"]
    try:
        tokenizer = TOKENIZERS[variant.tokenizer](original)
    except (ValueError, RuntimeError, OSError) as error:
        raise ExportError(f"{original} is not a {variant.tokenizer} vocabulary") from error
    size = source.gpt_size
    if tokenizer.size > size.text_ids:
        raise source.gpt.misshapen("text_embedding.weight", f"a row for each of {tokenizer.size} tokens")
    if tokenizer.language_rows > size.languages:
        raise source.gpt.misshapen("lang_embedding.weight", f"{tokenizer.language_rows} rows or more")
    path = f"text_frontend/1/vocabulary.{variant.tokenizer}"
    shutil.copyfile(original, root / path)
    return TextFacts(tokenizer=variant.tokenizer, vocabulary=path, max_tokens=size.text_positions - 2)


def _talker_facts(source: Checkpoint, variant: Variant) -> TalkerFacts:
    size = source.gpt_size
    return TalkerFacts(
        width=size.width,
        heads=size.heads,
        layers=size.layers,
        text_ids=size.text_ids,
        languages=size.languages,
        speaker_rows=variant.speaker_rows,
        codes=size.codes,
        start_code=source.start_code,
        stop_code=source.stop_code,
        max_codes=source.config.count("gpt.max_mel_tokens"),
        needs_latents=variant.needs_latents,
    )
