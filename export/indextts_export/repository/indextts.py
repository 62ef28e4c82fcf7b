"""Exports IndexTTS: from a checkpoint's files to its models in a repository."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from indextts_runtime.emotion import blending
from indextts_runtime.engines.torch_memory import flush_subnormals
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import S2MelSpec, TalkerSpec, TextSpec

from ..checkpoint.files import CheckpointFiles
from ..checkpoint.reader import Checkpoint
from ..checks.calibration import Calibration
from ..checks.rehearsal import LANGUAGE, SENTENCE, Rehearsal
from ..errors import ExportError
from ..graphs.indextts import MAX_SEQUENCES, Variant, cache_capacity, load_graphs
from ..graphs.limits import GRAPH_LIMITS
from ..graphs.target import Target
from .extras import EMOTION_TEXT, add_extras
from .graph_file import cpu_device, describe
from .part import announce, fingerprint, is_current, model_folders, write_part
from .staging import staged

# The folders of model_repository/ that every export of IndexTTS has.
MODELS = [
    "audio_features",
    "bigvgan",
    "conditioning_encoders",
    "gpt_decoder",
    "s2mel",
    "talker",
    "text_frontend",
    "tts",
    "tts_stream",
    "voice_encoder",
    "voices",
]


def export(files: CheckpointFiles, destination: Path, target: Target, skip_if_current: bool = False) -> None:
    if skip_if_current and is_current(destination, fingerprint(files, target)):
        print(f"{destination} is up to date")
        return
    with staged(destination, without=[EMOTION_TEXT]) as root:
        write_repository(Checkpoint(files), root, target)
    print(f"Wrote {destination}")


def write_repository(
    source: Checkpoint, root: Path, target: Target, text_ids: list[int] | None = None
) -> None:
    """`text_ids` replace the rehearsal's sentence, for a machine that lacks the tokenizer's package."""
    flush_subnormals()  # Before torch starts its threads, which inherit it.
    ids, language_row = (text_ids, 0) if text_ids else _tokenize_sentence(source)
    graphs, variant = load_graphs(source)
    vocabulary = _write_model_folders(source, root)
    manifest = Manifest(
        model=source.version,
        origin=fingerprint(source.files, target),
        **asdict(target),
        graphs={graph.name: describe(graph, target) for graph in graphs},
        files={},
        text=TextSpec(source.tokenizer, vocabulary, max_tokens=source.gpt_size.text_positions - 2),
        talker=_talker_spec(source, variant),
        s2mel=S2MelSpec(
            variant.frames_per_code,
            source.codec_size.codes,
            source.bigvgan_size.receptive_field,
            *target.solver,
        ),
        emotion_text=bool(source.files.qwen),
        limits=GRAPH_LIMITS,
    )

    announce(manifest.title, target)
    print("  Rehearsing a sentence in the sample voice, with the float32 networks", flush=True)
    calibration = Calibration(Rehearsal(root, manifest, ids, language_row), graphs, target)
    if target.number_format == "float32":
        written = write_part(calibration.graphs, target, root)
        cost = calibration.check_engine(cpu_device(target))
    else:
        print(f"  Finding the layers that cannot afford {target.number_format}", flush=True)
        cost = calibration.fit_precision()
        written = write_part(calibration.graphs, target, root)
    figures = ", ".join(f"{name} {error:.1e}" for name, error in cost.items())
    print(f"  End to end, this export differs from the float32 networks by: {figures}", flush=True)
    replace(manifest, **written, cost=cost).save(root)


def _write_model_folders(source: Checkpoint, root: Path) -> str:
    """All but the graphs and the manifest. Returns the vocabulary's path."""
    for model in [*MODELS, EMOTION_TEXT] if source.files.qwen else MODELS:
        shutil.copytree(model_folders() / model, root / model, ignore=shutil.ignore_patterns("__pycache__"))
    add_extras(source.files, root)
    (root / "voice_encoder" / "1").mkdir()  # Triton wants a version folder even for an ensemble.
    vocabulary = f"text_frontend/1/vocabulary.{source.tokenizer}"
    shutil.copyfile(source.paths["vocabulary"], root / vocabulary)
    np.savez(root / blending.PROTOTYPES, **source.emotion_prototypes())
    return vocabulary


def _tokenize_sentence(source: Checkpoint) -> tuple[list[int], int]:
    """The rehearsal's text ids and language row. A vocabulary that does not fit the talker is refused."""
    # Here, because the GPU check may have no tokenizers.
    from indextts_runtime.text.frontend import TOKENIZERS, TextPreparer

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
    most = size.text_positions - 2
    script = TextPreparer(tokenizer, most, {}).prepare(SENTENCE, LANGUAGE, most, normalize=False)
    return script.segments[0].ids, script.language_row


def _talker_spec(source: Checkpoint, variant: Variant) -> TalkerSpec:
    size = source.gpt_size
    return TalkerSpec(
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
