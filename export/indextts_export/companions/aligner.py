"""Exports the aligner from a Whisper checkpoint in the layout of the transformers library."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from indextts_runtime.aligner.layout import (
    FRAME_STEP,
    GRAPH,
    MAX_BATCH,
    MAX_FRAMES,
    MAX_TOKENS,
    MEL_FRAMES_PER_FRAME,
    MODEL,
    PROMPT_TOKENS,
    SPELLINGS,
    VOCABULARY,
)
from indextts_runtime.manifest.manifests import OptionalManifest

from ..checkpoint.names import under
from ..checkpoint.revisions import WHISPER, Revisions
from ..checkpoint.tensor_file import TensorFile
from ..checkpoint.weights import Table, load
from ..checks.aligner_rehearsal import rehearse_aligner
from ..checks.mixed_precision import choose_float32_layers
from ..errors import ExportError
from ..graphs.graph import Axis, Graph, floats, integers
from ..graphs.target import Target
from ..networks.whisper import Whisper, WhisperSize
from ..repository.fingerprint import exporter_digest, fingerprint, is_current
from ..repository.licenses import write_licenses
from ..repository.part import announce, copy_model_folder, model_folders, write_part
from ..repository.source import source_of
from ..repository.staging import staged
from ..resources import check_resources

FILES = ("model.safetensors", "generation_config.json", "tokenizer.json")
HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")
HEAD_SIZE = 64
ATTENTION = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "out_proj"}
LAYER = {
    "attention.norm": "self_attn_layer_norm",
    **under("attention.", "self_attn.", ATTENTION),
    "cross_attention.norm": "encoder_attn_layer_norm",
    **under("cross_attention.", "encoder_attn.", ATTENTION),
    **under("feed_forward.", "", {"norm": "final_layer_norm", "up": "fc1", "down": "fc2"}),
}
NAMES: Table = {
    "entry": "encoder.conv1",
    "downsample": "encoder.conv2",
    "frame_positions": "encoder.embed_positions",
    **under("encoder_layers.#.", "encoder.layers.{}.", LAYER),
    "encoder_norm": "encoder.layer_norm",
    "embedding": "decoder.embed_tokens",
    "positions": "decoder.embed_positions",
    **under("decoder_layers.#.", "decoder.layers.{}.", LAYER),
    "norm": "decoder.layer_norm",
    "head": "decoder.embed_tokens",
}


def locate(
    source: str, revisions: Sequence[str] = (), check: Callable[[int, dict[Path, int]], None] | None = None
) -> list[Path]:
    """Returns the paths of `FILES`. `source` is a folder, a name on the hub, or empty for the default."""
    source = source or WHISPER
    folder = Path(source).expanduser()
    if not folder.exists() and HUB_NAME.fullmatch(source):
        from ..checkpoint.hub import Downloader

        files = [(source, name) for name in FILES]
        paths = Downloader(Revisions(revisions), check).fetch_all(files)
        return [paths[file] for file in files]
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ExportError(
            f"--aligner-checkpoint must be a name on the hub, such as {WHISPER}, or a folder in that layout; "
            f"{folder} has no {' or '.join(missing)}"
        )
    return [folder / name for name in FILES]


def export(paths: list[Path], destination: Path, target: Target, skip_if_current: bool = False) -> None:
    """Adds the aligner to a repository, or replaces it there."""
    digest = fingerprint(paths, target)
    if skip_if_current and is_current(destination, digest):
        print(f"{destination / MODEL} is up to date")
        return
    check_resources(destination, target.number_format, paths[0].stat().st_size)
    with staged(destination) as root:
        copy_model_folder(MODEL, root)
        write_licenses(paths, [WHISPER], root / MODEL)
        graph, size = load_graph(paths, root)
        announce(MODEL, target)
        written = write_part([choose_float32_layers(graph, target)], target, root)
        sizes, source = {"bands": size.bands}, source_of(paths[0].parent, paths, [WHISPER])
        OptionalManifest(
            MODEL, digest, exporter_digest(), source, **written, sizes=sizes, workspace_mb=_workspace_mb(size)
        ).save(root)
    print(f"Wrote {destination / MODEL}")


def load_graph(paths: list[Path], root: Path) -> tuple[Graph, WhisperSize]:
    """Loads the network, and writes its vocabulary into the repository at `root`."""
    weights, generation, tokenizer = paths
    try:
        config = json.loads(generation.read_bytes())
        tokens = _token_bytes(json.loads(tokenizer.read_bytes())["model"]["vocab"], config["eos_token_id"])
        stored = {"tokens": [base64.b64encode(token).decode() for token in tokens], **_control_tokens(config)}
        alignment_heads = tuple((layer, head) for layer, head in config["alignment_heads"])
    except (ValueError, LookupError, TypeError) as error:
        raise ExportError(
            f"{generation.parent} is not a multilingual Whisper with alignment heads ({error!r})"
        ) from error
    (root / VOCABULARY).write_text(json.dumps(stored))

    file = TensorFile(weights)
    size = _size(file, alignment_heads)
    network = load(partial(Whisper, size), (file, NAMES))
    network.ignored = torch.ones(size.tokens, dtype=torch.bool)
    network.ignored[: len(tokens) + 1] = torch.tensor([*map(_says_no_word, tokens), False])

    rehearsed = rehearse_aligner(model_folders(), root, size.bands)
    return replace(whisper_graph(network, size, len(tokens)), rehearsed=rehearsed), size


def whisper_graph(network: Whisper, size: WhisperSize, text_tokens: int) -> Graph:
    requests = Axis("requests", examples=(2, 1, 3), limits=(1, 1, MAX_BATCH))
    step, most = (MEL_FRAMES_PER_FRAME * each for each in (FRAME_STEP, MAX_FRAMES))
    frames = Axis("mel_frames", examples=(2 * step, step, 3 * step), limits=(step, 3 * step, most))
    least = PROMPT_TOKENS + 1
    token_axis = Axis("tokens", examples=(9, least, 14), limits=(least, 32, MAX_TOKENS))
    letter_axis = Axis("letters", examples=(21, least, 40), limits=(least, 128, MAX_TOKENS))
    inputs = {
        "mel": floats(requests, frames, size.bands),
        "tokens": integers(0, text_tokens, requests, token_axis),
        "accepted": integers(0, text_tokens, requests, token_axis, SPELLINGS),
        "letters": integers(0, text_tokens, requests, letter_axis),
    }
    return Graph(GRAPH, [MODEL], network, inputs, ["scores", "attention"])


def _size(file: TensorFile, alignment_heads: tuple[tuple[int, int], ...]) -> WhisperSize:
    width = file.size("encoder.conv1.weight")
    size = WhisperSize(
        bands=file.size("encoder.conv1.weight", 1),
        width=width,
        heads=width // HEAD_SIZE,
        inner=file.size("encoder.layers.0.fc1.weight"),
        encoder_layers=file.count("encoder.layers."),
        decoder_layers=file.count("decoder.layers."),
        frames=MAX_FRAMES,
        positions=MAX_TOKENS,
        tokens=file.size("decoder.embed_tokens.weight"),
        alignment_heads=alignment_heads,
    )
    if not alignment_heads or any(
        layer >= size.decoder_layers or head >= size.heads for layer, head in alignment_heads
    ):
        raise ExportError(f"{file.path} lacks the alignment_heads that its generation_config.json names")
    return size


def _control_tokens(config: dict[str, Any]) -> dict[str, Any]:
    start, task = config["decoder_start_token_id"], config["task_to_id"]["transcribe"]
    prompts = {
        name.strip("<|>"): [start, language, task, config["no_timestamps_token_id"]]
        for name, language in config["lang_to_id"].items()
    }
    return {"prompts": prompts, "end": config["eos_token_id"]}


def _token_bytes(vocabulary: dict[str, int], count: int) -> list[bytes]:
    """Undoes GPT-2's way of storing bytes, which moves the unprintable ones up to the letters from 256 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + n): byte for n, byte in enumerate(moved)}
    by_rank = {rank: token for token, rank in vocabulary.items()}
    return [bytes(byte_of[letter] for letter in by_rank[rank]) for rank in range(count)]


def _says_no_word(token: bytes) -> bool:
    """Says whether a token has no letter. Punctuation does not matter, and numbers are given in words."""
    return not any(letter.isalpha() or letter == "\ufffd" for letter in token.decode(errors="replace"))


def _workspace_mb(size: WhisperSize) -> int:
    """Bounds a full batch in float32: three copies of the logits, or of one layer's scores, and the rest."""
    logits = MAX_TOKENS * size.tokens
    scores = size.heads * MAX_FRAMES * MAX_FRAMES
    kept = len(size.alignment_heads) * 2 * MAX_TOKENS * MAX_FRAMES + 4 * MAX_FRAMES * size.inner
    return int(np.ceil(4 * MAX_BATCH * (3 * max(logits, scores) + kept) / 2**20))
