"""Writes a checkpoint of seeded random weights, in the official layout, from a conformance manifest.

    python -m indextts_export.synthetic MANIFEST OUT_DIR [--seed N]

Its sound is noise. testkit/conformance/data/README.md describes the manifests.
"""

import argparse
import json
import math
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from safetensors.torch import save_file

VALUES_AT_ONCE = 1 << 22  # This bounds the float64 scratch memory. The values do not depend on it.


def write_checkpoint(manifest_path: Path, directory: Path, seed: int = 0) -> None:
    manifest = json.loads(manifest_path.read_text(encoding="utf-8"))
    for file, spec in manifest["files"].items():
        path = directory / file
        path.parent.mkdir(parents=True, exist_ok=True)
        entries = spec.get("tensors", [])
        with ThreadPoolExecutor() as pool:  # Each tensor has its own seed, and NumPy draws without the GIL.
            made = pool.map(partial(_tensor, file, manifest["constants"], seed), entries)
            tensors = {entry[0]: tensor for entry, tensor in zip(entries, made, strict=True)}
        match spec["format"]:
            case "torch":
                torch.save(nest(tensors | spec.get("extra", {})), path)
            case "safetensors":
                save_file(tensors, path, metadata={"format": "pt"})
            case "yaml":
                path.write_text(yaml.safe_dump(spec["content"], sort_keys=False), encoding="utf-8")
            case "json":
                path.write_text(json.dumps(spec["content"], indent=2), encoding="utf-8")
            case "copy":
                shutil.copyfile(manifest_path.parents[1] / spec["source"], path)
            case other:
                raise ValueError(f"{file}: unknown format {other!r}")


def _tensor(file: str, constants: dict[str, list[float]], seed: int, entry: list[Any]) -> torch.Tensor:
    """Makes the tensor that an entry of the manifest describes: its name, shape, type and rule."""
    name, shape, dtype, *rule = entry
    match rule:
        case ["arange"]:
            values = np.arange(math.prod(shape))
        case ["sinusoid"]:
            length, width = shape[-2:]
            angles = np.outer(np.arange(length), 10000.0 ** (-np.arange(0, width, 2) / width))
            values = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        case [constant]:
            values = np.array(constants[constant])
        case [center, spread]:
            tensor_seed = zlib.crc32(f"{file}:{name}".encode()) ^ seed
            values = _uniform(math.prod(shape), center, spread, tensor_seed)
    if dtype == "bfloat16":  # NumPy has no such type.
        return torch.from_numpy(values.reshape(shape)).bfloat16()
    return torch.from_numpy(values.astype(dtype, copy=False).reshape(shape))


def _uniform(count: int, center: float, spread: float, seed: int) -> np.ndarray:
    values = np.full(count, center, dtype=np.float32)
    if spread:
        random = np.random.RandomState(seed)
        for start in range(0, count, VALUES_AT_ONCE):
            part = values[start : start + VALUES_AT_ONCE]
            part[:] = center + spread * random.uniform(-1.0, 1.0, part.size)
    return values


def nest(entries: dict[str, Any]) -> Any:
    """Turns `a/b/c` names into nested dictionaries. The empty name is a bare tensor."""
    if "" in entries:
        return entries[""]
    root: dict[Any, Any] = {}
    for name, value in entries.items():
        *parents, leaf = (int(part) if part.isdigit() else part for part in name.split("/"))
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a synthetic checkpoint.")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("directory", type=Path, help="must be new or empty")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.directory.exists() and any(arguments.directory.iterdir()):
        parser.error(f"{arguments.directory} is not empty")
    write_checkpoint(arguments.manifest, arguments.directory, arguments.seed)


if __name__ == "__main__":
    main()
