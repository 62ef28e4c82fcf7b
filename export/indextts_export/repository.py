"""Exports IndexTTS: from a checkpoint's files to its models in a repository."""

import shutil
from pathlib import Path

import numpy as np

from indextts_runtime import emotion
from indextts_runtime.manifest import Manifest, S2MelFacts, TalkerFacts, TextFacts

from .checkpoint import Checkpoint
from .companions import COMPANIONS
from .errors import ExportError
from .extras import EMOTION_TEXT, add_extras
from .graphs import MAX_SEQUENCES, Variant, cache_capacity, load_graphs
from .layout import CheckpointFiles
from .part import fingerprint, is_current, model_folders, write_part
from .staging import staged
from .target import Target


def export(files: CheckpointFiles, destination: Path, target: Target, skip_if_current: bool = False) -> None:
    if skip_if_current and is_current(destination, fingerprint(files, target)):
        print(f"{destination} is up to date")
        return
    with staged(destination, without=[EMOTION_TEXT]) as root:
        source = Checkpoint(files)
        _check_vocabulary(source)
        write_repository(source, root, target)
    print(f"Wrote {destination}")


def write_repository(source: Checkpoint, root: Path, target: Target) -> None:
    graphs, variant = load_graphs(source)
    others = [recipe.model for recipe in COMPANIONS.values()] + ([] if source.files.qwen else [EMOTION_TEXT])
    left_out = shutil.ignore_patterns("__pycache__", *others)
    shutil.copytree(model_folders(), root, dirs_exist_ok=True, ignore=left_out)
    add_extras(source.files, root)
    (root / "voice_encoder" / "1").mkdir()  # Triton wants a version folder even for an ensemble.
    vocabulary = f"text_frontend/1/vocabulary.{source.tokenizer}"
    shutil.copyfile(source.paths["vocabulary"], root / vocabulary)
    np.savez(root / emotion.PROTOTYPES, **source.emotion_prototypes())
    Manifest(
        model=source.version,
        origin=fingerprint(source.files, target),
        **write_part(f"IndexTTS-{source.version}", graphs, target, root),
        text=TextFacts(source.tokenizer, vocabulary, max_tokens=source.gpt_size.text_positions - 2),
        talker=_talker_facts(source, variant),
        s2mel=S2MelFacts(
            variant.frames_per_code, source.codec_size.codes, source.bigvgan_size.reach, *target.solver
        ),
        emotion_text=bool(source.files.qwen),
    ).save(root)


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
