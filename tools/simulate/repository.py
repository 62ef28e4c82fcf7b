"""Writes a repository of full-size IndexTTS-2.5 that has the real models' code, and no weights."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from indextts_export.repository.indextts import MODELS
from indextts_export.repository.part import copy_model_folder
from indextts_runtime.emotion.blending import PROTOTYPES
from indextts_runtime.manifest.manifests import Manifest
from testkit.conformance.kit import KIT
from testkit.doubles import full_size

from ..gpu_budget.work import CHECKPOINT
from .timeline import PROCESSES

VOCABULARY = "text_frontend/1/vocabulary.tiktoken"


def write_repository(root: Path, preset: str) -> None:
    root.mkdir(parents=True)
    for model in MODELS:
        copy_model_folder(model, root)
        (root / model / "1").mkdir(exist_ok=True)
    for model in PROCESSES:
        script = root / model / "1" / "model.py"
        prelude = f"from tools.simulate.models import use_simulated_card\n\nuse_simulated_card({model!r})\n"
        script.write_text(prelude + script.read_text())
    shutil.copyfile(next((KIT / "tokenizers").glob("*.tiktoken")), root / VOCABULARY)
    np.savez(
        root / PROTOTYPES,
        counts=np.ones(8, int),
        styles=np.ones((8, 192), "f"),
        emotions=np.ones((8, 1280), "f"),
    )

    full_size.write_repository(root, CHECKPOINT, "torch", preset=preset)
    manifest = Manifest.load(root)
    # Export keeps this solver for `fastest` if the weights allow it.
    s2mel = replace(manifest.s2mel, steps=6, guide_every=2) if preset == "fastest" else manifest.s2mel
    replace(
        manifest, text=replace(manifest.text, vocabulary=VOCABULARY), s2mel=s2mel, weights="simulated"
    ).save(root)
