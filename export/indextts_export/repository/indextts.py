"""Exports IndexTTS, from a checkpoint's files to its models in a repository."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from indextts_runtime.emotion import blending
from indextts_runtime.engines.torch_memory import flush_subnormals
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import S2MelSpec, TalkerSpec, TextSpec

from .. import cpu_kernels
from ..checkpoint.files import CheckpointFiles
from ..checkpoint.reader import Checkpoint
from ..checks.calibration import Calibration
from ..checks.devices import cpu_device
from ..checks.rehearsal import LANGUAGE, SENTENCE, Rehearsal
from ..errors import ExportError
from ..graphs.graph import Graph
from ..graphs.indextts import load_graphs
from ..graphs.indextts.talker import MAX_SEQUENCES, cache_capacity
from ..graphs.indextts.variants import Variant
from ..graphs.limits import GRAPH_LIMITS
from ..graphs.target import Target
from ..resources import check_resources
from .extras import EMOTION_TEXT, add_extras
from .fingerprint import exporter_digest, fingerprint, is_current, weights_digest
from .graph_file import describe
from .licenses import write_licenses
from .part import announce, copy_model_folder, write_part
from .source import source_of
from .staging import staged

# Every export of IndexTTS has these folders of model_repository/.
MODELS = [
    "audio_features",
    "bigvgan",
    "conditioning_encoders",
    "gpt_decoder",
    "s2mel",
    "talker",
    "text_frontend",
    "tts",
    "tts_ensemble",
    "tts_stream",
    "voice_encoder",
    "voices",
]


def export(files: CheckpointFiles, destination: Path, target: Target, skip_if_current: bool = False) -> None:
    """Adds IndexTTS to the repository at `destination`, or replaces it there."""
    if skip_if_current and is_current(destination, fingerprint(files, target)):
        print(f"{destination} is up to date")
        return
    check_resources(destination, target.number_format, sum(path.stat().st_size for path in files))
    with staged(destination, without=[EMOTION_TEXT]) as root:
        write_repository(Checkpoint(files), root, target)
    print(f"Wrote {destination}")


def write_repository(
    source: Checkpoint, root: Path, target: Target, text_ids: list[int] | None = None
) -> None:
    """Writes the model folders, the graphs and lastly the manifest into the empty folder `root`.

    `text_ids` replace the rehearsal's sentence, for a machine that lacks the tokenizer's package.
    """
    flush_subnormals()  # This must come before torch starts its threads, which inherit the setting.
    rehearsal, graphs = prepare_rehearsal(source, root, target, text_ids)
    manifest = rehearsal.manifest

    announce(manifest.title, target)
    if target.is_onnx_cpu and not cpu_kernels.libraries():
        print("  This checkout's CPU kernels are not built, so the graphs will be slower. Install it again")
    print("  Rehearsing a sentence in the sample voice, with the float32 networks", flush=True)
    calibration = Calibration(rehearsal, graphs, target)
    if target.preset == "fastest":
        shortcuts = calibration.take_shortcuts(describe)
        manifest = replace(manifest, s2mel=shortcuts.spec, shortcut_costs=shortcuts.costs)
    if target.has_int8_weights:
        print("  Finding the talker's layers that can afford 8-bit weights", flush=True)
        calibration.round_weights()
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


def prepare_rehearsal(
    source: Checkpoint, root: Path, target: Target, text_ids: list[int] | None = None
) -> tuple[Rehearsal, list[Graph]]:
    """Loads the networks, and writes the model folders. The rehearsal has a draft of the manifest."""
    if text_ids:
        language_row = 0
    else:
        text_ids, language_row = _tokenize_sentence(source)
    graphs, variant = load_graphs(source, target)
    _write_model_folders(source, root)
    return Rehearsal(root, _draft_manifest(source, variant, graphs, target), text_ids, language_row), graphs


def _write_model_folders(source: Checkpoint, root: Path) -> None:
    """Writes everything except the graphs and the manifest."""
    for model in MODELS:
        copy_model_folder(model, root)
    if source.files.qwen:
        copy_model_folder(EMOTION_TEXT, root)
    add_extras(source.files, root)
    write_licenses(source.files, source.files.published_at, root)
    for ensemble in ("tts_ensemble", "voice_encoder"):
        (root / ensemble / "1").mkdir()  # Triton wants a version folder even for an ensemble.
    shutil.copyfile(source.paths["vocabulary"], root / _text_spec(source).vocabulary)
    np.savez(root / blending.PROTOTYPES, **source.emotion_prototypes())


def _tokenize_sentence(source: Checkpoint) -> tuple[list[int], int]:
    """Returns the rehearsal's text ids and language. It refuses a vocabulary that the talker cannot take."""
    # This is imported here, because the GPU check may have no tokenizers.
    from indextts_runtime.text.frontend import TOKENIZERS, TextPreparer

    path, size = source.paths["vocabulary"], source.gpt_size
    try:
        tokenizer = TOKENIZERS[source.tokenizer](path)
    except (ValueError, RuntimeError, OSError) as error:
        raise ExportError(f"{path} is not a {source.tokenizer} vocabulary") from error
    if tokenizer.size > size.text_ids:
        raise source.gpt.misshapen("text_embedding.weight", f"a row for each of {tokenizer.size} tokens")
    if tokenizer.language_rows > size.languages:
        source.gpt.size("lang_embedding.weight")  # This raises a better error if the tensor is missing.
        raise source.gpt.misshapen("lang_embedding.weight", f"{tokenizer.language_rows} rows or more")
    max_tokens = _text_spec(source).max_tokens
    script = TextPreparer(tokenizer, max_tokens, {}).prepare(SENTENCE, LANGUAGE, max_tokens, normalize=False)
    return script.segments[0].ids, script.language_row


def _draft_manifest(source: Checkpoint, variant: Variant, graphs: list[Graph], target: Target) -> Manifest:
    """Returns the manifest as it is before any graph is written, which is enough for the rehearsal."""
    return Manifest(
        model=source.version,
        fingerprint=fingerprint(source.files, target),
        exporter=exporter_digest(),
        source=source_of(source.paths["config"].parent, source.paths.values(), source.files.published_at),
        **asdict(target),
        graphs={graph.name: describe(graph, target) for graph in graphs},
        files={},
        editable_files={},
        text=_text_spec(source),
        talker=_talker_spec(source, variant),
        s2mel=_s2mel_spec(source, variant, target),
        emotion_text=bool(source.files.qwen),
        cost={},
        limits=GRAPH_LIMITS,
        shortcut_costs={},
        weights=weights_digest(path for name, path in sorted(source.paths.items()) if name != "glossary"),
    )


def _text_spec(source: Checkpoint) -> TextSpec:
    return TextSpec(
        tokenizer=source.tokenizer,
        vocabulary=f"text_frontend/1/vocabulary.{source.tokenizer}",
        max_tokens=source.gpt_size.text_positions - 2,  # The start and stop ids take two positions.
    )


def _s2mel_spec(source: Checkpoint, variant: Variant, target: Target) -> S2MelSpec:
    steps, guide_every = target.solver
    return S2MelSpec(
        frames_per_code=variant.frames_per_code,
        codebook=source.codec_size.codes,
        vocoder_reach=source.bigvgan_size.receptive_field,
        steps=steps,
        guide_every=guide_every,
    )


def _talker_spec(source: Checkpoint, variant: Variant) -> TalkerSpec:
    size = source.gpt_size
    return TalkerSpec(
        width=size.width,
        heads=size.heads,
        layers=size.layers,
        text_ids=size.text_ids,
        languages=size.languages,
        speaker_rows=variant.speaker_latents,
        codes=size.codes,
        start_code=source.start_code,
        stop_code=source.stop_code,
        max_codes=source.max_codes,
        capacity=cache_capacity(source, variant),
        max_batch=MAX_SEQUENCES,
        needs_latents=variant.needs_latents,
    )
