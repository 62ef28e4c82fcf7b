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
from ..checks.network_device import NetworkDevice
from ..checks.rehearsal import LANGUAGE, SENTENCE, Rehearsal
from ..errors import ExportError, warn
from ..graphs.graph import Graph
from ..graphs.indextts import load_graphs
from ..graphs.indextts.talker import MAX_SEQUENCES, cache_capacity
from ..graphs.indextts.variants import Variant
from ..graphs.limits import GRAPH_LIMITS
from ..graphs.target import Target
from ..resources import check_resources
from .extras import EMOTION_TEXT, add_extras
from .fine_tune import SAMPLE, report_fine_tune, tuned_digest, write_sample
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
    if skip_if_current and is_current(destination, fingerprint_of(files, target)):
        print(f"{destination} is up to date")
        return
    check_resources(destination, target.number_format, sum(path.stat().st_size for path in files))
    with staged(destination, without=[EMOTION_TEXT]) as root:
        write_repository(Checkpoint(files), root, target)
    print(f"Wrote {destination}")
    if (destination / SAMPLE).exists():
        print(f"Listen to {destination / SAMPLE}")


def fingerprint_of(files: CheckpointFiles, target: Target) -> str:
    arguments = files.fine_tune.arguments
    return fingerprint(files, target, **({"fine_tune": arguments} if arguments else {}))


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
    if source.is_fine_tuned:
        report_fine_tune(source)
    if target.is_onnx_cpu and not cpu_kernels.libraries():
        print("  This checkout's CPU kernels are not built, so the graphs will be slower. Install it again")
    print("  Rehearsing a sentence in the sample voice, with the float32 networks", flush=True)
    calibration = Calibration(rehearsal, graphs, target)
    sample = None
    if source.is_fine_tuned:
        print(f"  Speaking a sample: {_sentence(source)[0]}", flush=True)
        sample = rehearsal.speak(NetworkDevice({graph.name: graph.network for graph in graphs}.__getitem__))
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
    if sample is not None:
        write_sample(sample, root)  # It comes after the list of files, so that it may be deleted.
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
    from indextts_runtime.text.frontend import TextPreparer, open_tokenizer

    path, size = source.paths["vocabulary"], source.gpt_size
    try:
        tokenizer = open_tokenizer(_text_spec(source), path)
    except (ValueError, RuntimeError, OSError) as error:
        raise ExportError(f"{path} is not a {source.tokenizer} vocabulary") from error
    if tokenizer.size > size.text_ids:
        raise source.gpt.misshapen("text_embedding.weight", f"a row for each of {tokenizer.size} tokens")
    if source.files.fine_tune.tokenizer and size.text_ids > tokenizer.size + 1:  # Trainers keep one spare.
        warn(
            f"the talker takes {size.text_ids} tokens, and {path} has {tokenizer.size}. Is it the right one?"
        )
    if tokenizer.language_rows > size.languages:
        source.gpt.size("lang_embedding.weight")  # This raises a better error if the tensor is missing.
        raise source.gpt.misshapen("lang_embedding.weight", f"{tokenizer.language_rows} rows or more")
    max_tokens = _text_spec(source).max_tokens
    sentence, language = _sentence(source)
    script = TextPreparer(tokenizer, max_tokens, {}).prepare(
        sentence, language, max_tokens, language != LANGUAGE
    )
    for warning in script.warnings if source.languages else []:
        warn(f"in a sentence of its default language, {warning}")
    return script.segments[0].ids, script.language_row


def _sentence(source: Checkpoint) -> tuple[str, str]:
    """Returns a text in the checkpoint's default language, with its code. Locale data has a date in any."""
    language = source.languages[0].partition("-")[0] if source.languages else LANGUAGE
    if language != LANGUAGE:
        from indextts_runtime.text.locales.data import sample_date

        if date := sample_date(language):
            return date, language
    return SENTENCE, LANGUAGE


def _draft_manifest(source: Checkpoint, variant: Variant, graphs: list[Graph], target: Target) -> Manifest:
    """Returns the manifest as it is before any graph is written, which is enough for the rehearsal."""
    tuned = source.files.fine_tune
    base_files = [
        path for role, path in source.paths.items() if not (role == "vocabulary" and tuned.tokenizer)
    ]
    weights = weights_digest(path for name, path in sorted(source.paths.items()) if name != "glossary")
    return Manifest(
        model=source.version,
        fingerprint=fingerprint_of(source.files, target),
        exporter=exporter_digest(),
        source=source_of(source.paths["config"].parent, base_files, source.files.published_at),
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
        weights=tuned_digest(weights, source.files) if tuned.arguments else weights,
        fine_tune=tuned,
    )


def _text_spec(source: Checkpoint) -> TextSpec:
    return TextSpec(
        tokenizer=source.tokenizer,
        vocabulary=f"text_frontend/1/vocabulary.{source.tokenizer}",
        max_tokens=source.gpt_size.text_positions - 2,  # The start and stop ids take two positions.
        languages=source.languages,
        letter_case=source.letter_case,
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
