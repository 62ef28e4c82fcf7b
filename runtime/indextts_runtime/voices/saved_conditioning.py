"""Keeps each named voice's conditioning on disk, where a restarted server and both entry models find it.

It is only a cache. A file that is missing, damaged or cannot be written costs one encoding, and nothing else.
"""

import hashlib
import io
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..tensors import Tensors, read_strings, strings
from .store import VoiceStore

FORMAT_VERSION = 1
CHECKSUM_BYTES = 32  # A file is an `.npz` archive, and then its SHA-256.
KEPT_FILES = 8  # A voice has one for each export that shares the folder, and another as an emotion clip.
RUNTIME = Path(__file__).parents[1]


class SavedConditioning:
    """Reads and writes the conditioning that one export computes for the voices of one store."""

    def __init__(self, store: VoiceStore, export_fingerprint: str) -> None:
        self._store = store
        # A newer runtime may compute other features from the same clip, for the same export.
        sources = [*sorted(RUNTIME.glob("audio/*.py")), RUNTIME / "voices/encoders.py"]
        self._digest = hashlib.sha256(f"{FORMAT_VERSION} {export_fingerprint}".encode())
        self._digest.update(b"".join(path.read_bytes() for path in sources))

    def path(self, name: str, clip: bytes, input_name: str) -> Path:
        """Returns the file for the voice `name`, which must be valid, and whose audio is `clip`."""
        digest = self._digest.copy()
        digest.update(input_name.encode() + clip)
        return self._store.cache_file(name, digest.hexdigest()[:32])

    def load(self, path: Path) -> Tensors | None:
        try:
            content = path.read_bytes()
        except OSError:
            return None
        archive, checksum = content[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:]
        if hashlib.sha256(archive).digest() != checksum:
            return None
        saved = dict(np.load(io.BytesIO(archive)))
        return saved | {"warnings": strings(*saved["warnings"].tolist())}

    def save(self, name: str, clip: bytes, path: Path, conditioning: Tensors) -> None:
        arrays = conditioning | {"warnings": np.array(read_strings(conditioning, "warnings"), str)}
        np.savez(archive := io.BytesIO(), **arrays)
        partial = self._store.cache_file(name, uuid.uuid4().hex)
        with suppress(OSError):
            try:
                partial.write_bytes(archive.getvalue() + hashlib.sha256(archive.getvalue()).digest())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            # If the voice was deleted meanwhile, nothing of it may stay, even if another now has its name.
            if not self._store.has_clip(name, hashlib.sha256(clip).hexdigest()):
                path.unlink(missing_ok=True)
        self._store.remove_cache_files(name, keep=KEPT_FILES)
