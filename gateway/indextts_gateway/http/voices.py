"""The routes for named voices: vLLM-Omni's, and ours to edit, restore, download and check."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, UploadFile
from starlette.responses import JSONResponse, Response

from indextts_client import AsyncClient, UnknownVoice, Voice
from indextts_client.defaults import Defaults

from ..accounts.caller import caller_of
from ..errors import ApiError
from ..limits.bodies import check_json_size
from ..schemas import VoiceEdit
from ..translation import is_stock_name
from .openapi import json_body

router = APIRouter(prefix="/v1/audio/voices")
FormField = Annotated[str, Form()]


@router.get("")
async def list_voices(request: Request) -> Response:
    voices = await caller_of(request).client().voices()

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
    replace: Annotated[bool, Form()] = True,
    shared: Annotated[bool, Form()] = False,
) -> dict[str, Any]:
    client = _keeper(request)
    if shared:
        _check_sharing(request, name)
    if name.strip() in (".", ".."):  # No URL could name such a voice to delete it.
        raise ApiError(400, "name cannot be . or ..", "invalid_value", "name")
    _check_consent(consent)
    given = {"consent": consent, "ref_text": ref_text, "mime_type": audio_sample.content_type}
    notes = {key: value for key, value in given.items() if value}
    clip, checked = await audio_sample.read(), Defaults.of(defaults or {}).given()
    register = client.with_parameters(shared=shared).register_voice
    voice = await register(name, clip, speaker_description, notes, checked, replace=replace)
    return _changed(voice) | {"warnings": voice.warnings}


@router.post("/check")
async def check_clip(request: Request, audio_sample: UploadFile) -> dict[str, Any]:
    return {
        "success": True,
        "warnings": await caller_of(request).client().check_clip(await audio_sample.read()),
    }


@router.patch("/{name:path}", openapi_extra=json_body(VoiceEdit))
async def edit_voice(request: Request, name: str) -> dict[str, Any]:
    client, body = _keeper(request), VoiceEdit.model_validate_json(check_json_size(await request.body()))
    if body.shared:
        _check_sharing(request, name)
    if body.consent is not None:
        _check_consent(body.consent)
    given = body.model_dump(include={"consent", "ref_text"}, exclude_none=True)
    notes = {key: value or None for key, value in given.items()}
    with _as_not_found(name):
        if body.model_fields_set != {"shared"}:
            voice = await client.edit_voice(name, body.speaker_description, notes, body.defaults)
        if body.shared is not None:
            voice = await client.share_voice(name, body.shared)
    return {"success": True, "voice": _entry(voice)}


@router.post("/{name:path}/restore")
async def restore_voice(request: Request, name: str) -> dict[str, Any]:
    with _as_not_found(name):
        return _changed(await _keeper(request).restore_voice(name))


@router.get("/{name:path}/audio")
async def download_clip(request: Request, name: str) -> Response:
    with _as_not_found(name):
        clip = await _keeper(request).voice_clip(name)
    # The type that its uploader claimed could make a browser run the file as a page of this site.
    headers = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}
    return Response(clip, headers=headers, media_type="application/octet-stream")


@router.delete("/{name:path}")
async def delete_voice(request: Request, name: str) -> dict[str, Any]:
    with _as_not_found(name):
        await _keeper(request).delete_voice(name)
    return {"success": True, "message": f"the voice {name!r} was deleted"}


def takes_body(method: str, path: str) -> bool:
    if method == "PATCH":
        return path.startswith(f"{router.prefix}/")
    return method == "POST" and path in (router.prefix, f"{router.prefix}/check")


def _keeper(request: Request) -> AsyncClient:
    """Returns the client of a key that may keep voices. The server judges which voices those are."""
    (caller := caller_of(request)).require("voices", "change or download a voice")
    return caller.client()


def _check_sharing(request: Request, name: str) -> None:
    if is_stock_name(name):  # It would take the place of the default voice for every stock client.
        caller_of(request).require("admin", "share a voice under one of OpenAI's names")


def _check_consent(consent: str) -> None:
    if not consent.strip():
        raise ApiError(400, "consent must say who agreed to this voice's use", "invalid_value", "consent")


@contextmanager
def _as_not_found(name: str) -> Iterator[None]:
    try:
        yield
    except UnknownVoice as error:
        raise ApiError(404, f"there is no voice called {name!r}", error.reason, "name") from None


def _changed(voice: Voice) -> dict[str, Any]:
    return {"success": True, "voice": _entry(voice), "replaced": voice.replaced or None}


def _entry(voice: Voice) -> dict[str, Any]:
    optional: dict[str, Any] = {
        "owner": voice.owner,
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
        "sha256": voice.sha256,
        "shared": not voice.is_private,
    } | {key: value for key, value in optional.items() if value}
