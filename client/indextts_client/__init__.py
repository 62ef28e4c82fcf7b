"""The Python client. docs/api/client.md describes the names below."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from indextts_protocol.speech import Segment, Word

from .controls import Controls
from .errors import (
    AtCapacity,
    IndexTTSError,
    InvalidRequest,
    OutdatedServer,
    ServerError,
    TimedOut,
    Unavailable,
    UnknownVoice,
    VoiceExists,
)

if TYPE_CHECKING:
    from .async_client import AsyncClient
    from .audio.formats import AudioFormat
    from .audio.labels import Label
    from .audio.writer import AudioEncoder
    from .results import Reading, ReadSegment, Sentences, ServerInfo, Speech, Voice
    from .sync_client import Client
    from .transports.base import Tls

__all__ = [
    "AsyncClient",
    "AtCapacity",
    "AudioEncoder",
    "AudioFormat",
    "Client",
    "Controls",
    "IndexTTSError",
    "InvalidRequest",
    "Label",
    "OutdatedServer",
    "ReadSegment",
    "Reading",
    "Segment",
    "Sentences",
    "ServerError",
    "ServerInfo",
    "Speech",
    "TimedOut",
    "Tls",
    "Unavailable",
    "UnknownVoice",
    "Voice",
    "VoiceExists",
    "Word",
]
# These names are imported on first use, so that --help does not wait for NumPy and gRPC.
_MODULE_OF = {
    "AsyncClient": "async_client",
    "AudioEncoder": "audio.writer",
    "AudioFormat": "audio.formats",
    "Client": "sync_client",
    "Label": "audio.labels",
    "Tls": "transports.base",
    **dict.fromkeys(["ReadSegment", "Reading", "Sentences", "ServerInfo", "Speech", "Voice"], "results"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
