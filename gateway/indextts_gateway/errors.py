"""Turns any failure into an HTTP status and OpenAI's error envelope."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from indextts_client import IndexTTSError, InvalidRequest, OutdatedServer, TimedOut, Unavailable, UnknownVoice
from indextts_client.controls import CONTROLS
from indextts_protocol.errors import Reason

EXPECTED = (IndexTTSError, HTTPException, RequestValidationError, ValidationError)
OTHER_FIELDS = ("sample_rate", "loudness", "bit_rate", "peak", "encoding", "name", "defaults")
# This maps the server's name for an input to the caller's name for its field.
FIELDS = {name: name for name in (*CONTROLS, *OTHER_FIELDS)} | {"text": "input", "audio": "audio_sample"}
MAX_MESSAGE_CHARACTERS = 2000  # A message may quote a value, and a value may have megabytes.


class ApiError(HTTPException):
    """A failure as the caller sees it. `param` names the field at fault."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message[:MAX_MESSAGE_CHARACTERS], headers)
        self.code, self.param = code, param and param[:MAX_MESSAGE_CHARACTERS]

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case HTTPException():
                return cls(error.status_code, error.detail, headers=error.headers)
            case RequestValidationError() | ValidationError():
                return _invalid(error)
            case UnknownVoice():
                return cls(400, str(error), error.reason, FIELDS.get(error.input_name))
            case InvalidRequest(reason=Reason.VOICE_EXISTS | Reason.NOTHING_TO_RESTORE):
                return cls(409, str(error), error.reason, "name")
            case InvalidRequest(reason=Reason.NOT_ALLOWED):
                return cls(403, str(error), error.reason, "name")
            case InvalidRequest():
                return cls(400, str(error), "invalid_value", FIELDS.get(error.input_name))
            case Unavailable():
                return cls(503, str(error), error.reason, headers={"Retry-After": "1"})
            case OutdatedServer():
                return cls(502, str(error), error.reason)
            case TimedOut():
                return cls(504, str(error), error.reason)
            case IndexTTSError():
                return cls(500, str(error))
        return cls(500, "the gateway failed; its log has the cause")

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status_code >= 500 else "invalid_request_error"
        return {"error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        # The JSON is escaped to ASCII, because a message may quote half a surrogate pair.
        return Response(json.dumps(self.body()), self.status_code, self.headers, "application/json")


def _invalid(error: RequestValidationError | ValidationError) -> ApiError:
    first = error.errors()[0]
    place = first["loc"][1:] if isinstance(error, RequestValidationError) else first["loc"]
    param = ".".join(map(str, place)) or None
    code = "missing_required_parameter" if first["type"] == "missing" else "invalid_value"
    return ApiError(400, f"{param or 'the body'}: {first['msg'].removeprefix('Value error, ')}", code, param)
