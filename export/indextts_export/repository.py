"""The export command: from a checkpoint's files to a complete model repository."""

import hashlib
import shutil
import time
from pathlib import Path

import numpy as np

from indextts_runtime import emotion
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest import Manifest, S2MelFacts, TalkerFacts, TextFacts

from .checkpoint import Checkpoint
from .errors import ExportError
from .extras import EMOTION_TEXT, add_extras
from .graph_file import write_graph
from .graphs import MAX_SEQUENCES, Variant, cache_capacity, load_graphs
from .layout import CheckpointFiles
from .staging import staged
from .target import Target

PACKAGE = Path(__file__).parent


def model_folders() -> Path:
    """A wheel carries `model_repository/` inside this package. In a checkout it is at the top."""
    packaged = PACKAGE / "model_repository"
    return packaged if packaged.is_dir() else PACKAGE.parents[1] / "model_repository"


def export(files: CheckpointFiles, destination: Path, target: Target, skip_if_current: bool = False) -> None:
    if skip_if_current and _origin_of(destination) == fingerprint(files, target):
        print(f"{destination} is up to date")
        return
    with staged(destination) as root:
        source = Checkpoint(files)
        _check_vocabulary(source)
        write_repository(source, root, target)
    print(f"Wrote {destination}")


def write_repository(source: Checkpoint, root: Path, target: Target) -> None:
    graphs, variant = load_graphs(source)
    purpose = f"for {target.engine} on {target.device}, in {target.precision}, preset {target.preset}"
    print(f"Exporting IndexTTS-{source.version} {purpose}", flush=True)
    left_out = shutil.ignore_patterns("__pycache__", *([] if source.files.qwen else [EMOTION_TEXT]))
    shutil.copytree(model_folders(), root, dirs_exist_ok=True, ignore=left_out)
    add_extras(source.files, root)
    (root / "voice_encoder" / "1").mkdir()  # Triton wants a version folder even for an ensemble.
    vocabulary = f"text_frontend/1/vocabulary.{source.tokenizer}"
    shutil.copyfile(source.paths["vocabulary"], root / vocabulary)
    np.savez(root / emotion.PROTOTYPES, **source.emotion_prototypes())
    written = {}
    for number, graph in enumerate(graphs, 1):
        print(f"  [{number:2}/{len(graphs)}] {graph.name:17}", end="", flush=True)
        began = time.monotonic()
        written[graph.name], error = write_graph(graph, target, root)
        outcome = "to be checked on the GPU" if error is None else f"differs from its network by {error:.0e}"
        print(f"{time.monotonic() - began:4.0f} s, {outcome}", flush=True)
    Manifest(
        model=source.version,
        origin=fingerprint(source.files, target),
        engine=target.engine,
        precision=target.precision,
        device=target.device,
        preset=target.preset,
        text=TextFacts(source.tokenizer, vocabulary, max_tokens=source.gpt_size.text_positions - 2),
        talker=_talker_facts(source, variant),
        s2mel=S2MelFacts(
            variant.frames_per_code, source.codec_size.codes, source.bigvgan_size.reach, *target.solver
        ),
        emotion_text=bool(source.files.qwen),
        graphs=written,
        files={
            str(path.relative_to(root)): path.stat().st_size
            for path in sorted(root.rglob("*"))
            # Users may tune a model's config.pbtxt or replace the default voice.
            if path.is_file() and path.suffix not in (".pbtxt", ".py", ".wav")
        },
    ).save(root)


def fingerprint(files: CheckpointFiles, target: Target) -> str:
    """Changes with the checkpoint's files, the target and the exporter's code."""
    digest = hashlib.sha256(repr(target).encode())
    for path in [*files.paths.values(), *files.qwen.values()]:
        status = path.stat()
        digest.update(f"{status.st_size}:{status.st_mtime_ns};".encode())
    for path in sorted(
        {*PACKAGE.rglob("*.py"), *model_folders().rglob("*.py"), *model_folders().rglob("*.pbtxt")}
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _origin_of(repository: Path) -> str | None:
    try:
        return Manifest.load(repository).origin
    except SetupError:
        return None


def _check_vocabulary(source: Checkpoint) -> None:
    from indextts_runtime.text.frontend import TOKENIZERS  # Here, because the GPU check has no tokenizers.

    path, size = source.paths["vocabulary"], source.gpt_size
    try:
        tokenizer = TOKENIZERS[source.tokenizer](path)
    except (ValueError, RuntimeError, OSError) as error:
        raise ExportError(f"{path} is not a {source.tokenizer} vocabulary") from error
    if tokenizer.size > size.text_ids:
        raise source.gpt.misshapen("text_embedding.weight", f"a row for each of {tokenizer.size} tokens")
    if tokenizer.language_rows > size.languages:
        source.gpt.size("lang_embedding.weight")  # Says so if it is missing altogether.
        raise source.gpt.misshapen("lang_embedding.weight", f"{tokenizer.language_rows} rows or more")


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
        max_codes=source.max_codes,
        capacity=cache_capacity(source, variant),
        max_batch=MAX_SEQUENCES,
        needs_latents=variant.needs_latents,
    )
