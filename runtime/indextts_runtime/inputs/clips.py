"""Reads an audio clip from a request, as bytes or as a data: URL."""

import base64
from urllib.parse import unquote_to_bytes

from ..errors import InvalidInput
from ..tensors import Tensors

MAX_CLIP_BYTES = 25_000_000


def read_clip(tensors: Tensors, name: str) -> bytes | None:
    """Returns the bytes of the audio file, or None if the request leaves this input out."""
    if name not in tensors:
        return None
    data: bytes = tensors[name][0]
    if data[:5].lower() == b"data:":
        header, _, payload = data.partition(b",")
        data = unquote_to_bytes(payload)
        if header.lower().endswith(b";base64"):
            try:
                # This forgives line breaks, the URL-safe alphabet and missing padding.
                data = base64.urlsafe_b64decode(data + b"==")
            except ValueError:
                raise InvalidInput(name, "is a data: URL whose base64 is damaged") from None
    if len(data) > MAX_CLIP_BYTES:
        raise InvalidInput(name, f"may be at most {MAX_CLIP_BYTES // 1_000_000} MB")
    return data
