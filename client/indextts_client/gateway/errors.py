"""Failures in OpenAI's envelope."""

import json
import re
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ..controls import CONTROLS
from ..errors import IndexTTSError, InvalidRequest, TimedOut, Unavailable, UnknownVoice

EXPECTED = (IndexTTSError, HTTPException, RequestValidationError, ValidationError)
KINDS: dict[type, tuple[int, str]] = {
    InvalidRequest: (400, "invalid_value"),
    UnknownVoice: (400, "voice_not_found"),
    Unavailable: (503, "unavailable"),
    TimedOut: (504, "timeout"),
}
# The server's name for an input, and the caller's.
FIELDS = {name: name for name in (*CONTROLS, "sample_rate", "loudness", "encoding", "name")}
FIELDS |= {"text": "input", "audio": "audio_sample"}
FIRST_WORD = re.compile(r"\w*")


class ApiError(HTTPException):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self.code, self.param = code, param

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, HTTPException):
            return cls(error.status_code, error.detail, headers=error.headers)
        if isinstance(error, RequestValidationError | ValidationError):
            return _invalid(error)
        if not isinstance(error, IndexTTSError):
            return cls(500, "the gateway failed; its log has the cause")
        status, code = KINDS.get(type(error), (500, None))
        param = FIELDS.get(FIRST_WORD.findall(str(error))[0]) if status == 400 else None
        return cls(status, str(error), code, param, {"Retry-After": "1"} if status == 503 else None)

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status_code >= 500 else "invalid_request_error"
        return {"error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        # As ASCII, because a message may quote half a surrogate pair.
        return Response(json.dumps(self.body()), self.status_code, self.headers, "application/json")


def _invalid(error: RequestValidationError | ValidationError) -> ApiError:
    first = error.errors()[0]
    place = first["loc"][1:] if isinstance(error, RequestValidationError) else first["loc"]
    param = ".".join(map(str, place)) or None
    code = "missing_required_parameter" if first["type"] == "missing" else "invalid_value"
    return ApiError(400, f"{param or 'the body'}: {first['msg'].removeprefix('Value error, ')}", code, param)
