"""vLLM-Omni's routes for named voices."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, UploadFile
from starlette.responses import JSONResponse, Response

from indextts_client import UnknownVoice, Voice
from indextts_client.defaults import Defaults

from ..errors import ApiError

router = APIRouter(prefix="/v1/audio/voices")
FormField = Annotated[str, Form()]


@router.get("")
async def list_voices(request: Request) -> Response:
    voices = await request.state.client.voices()

    def listing() -> Response:
        names = [voice.name for voice in voices]
        return JSONResponse({"voices": names, "uploaded_voices": list(map(_entry, voices))})

    return await asyncio.to_thread(listing)  # Thousands of voices would hold up every stream.


@router.post("")
async def upload_voice(
    request: Request,
    audio_sample: UploadFile,
    name: FormField,
    consent: FormField,
    ref_text: FormField = "",
    speaker_description: FormField = "",
    defaults: FormField = "",
) -> dict[str, Any]:
    if name.strip() in (".", ".."):  # No URL could name such a voice to delete it.
        raise ApiError(400, "name cannot be . or ..", "invalid_value", "name")
    if not consent.strip():
        raise ApiError(400, "consent must say who agreed to this voice's use", "invalid_value", "consent")
    given = {"consent": consent, "ref_text": ref_text, "mime_type": audio_sample.content_type}
    notes = {key: value for key, value in given.items() if value}
    voice = await request.state.client.register_voice(
        name, await audio_sample.read(), speaker_description, notes, Defaults.of(defaults or {}).given()
    )
    return {"success": True, "voice": _entry(voice)}


@router.delete("/{name:path}")
async def delete_voice(request: Request, name: str) -> dict[str, Any]:
    try:
        await request.state.client.delete_voice(name)
    except UnknownVoice as error:
        raise ApiError(404, f"there is no voice called {name!r}", error.reason, "name") from None
    return {"success": True, "message": f"the voice {name!r} was deleted"}


def _entry(voice: Voice) -> dict[str, Any]:
    optional: dict[str, Any] = {
        "ref_text": voice.notes.get("ref_text"),
        "speaker_description": voice.description,
        "defaults": Defaults.of_voice(voice.notes).given(),
    }
    return {
        "name": voice.name,
        "consent": voice.notes.get("consent", ""),
        "created_at": int(datetime.fromisoformat(voice.registered).timestamp()),
        "file_size": voice.bytes,
        "mime_type": voice.notes.get("mime_type", "application/octet-stream"),
        "embedding_source": "audio",
        "embedding_dim": None,
        "seconds": voice.seconds,
    } | {key: value for key, value in optional.items() if value}
