"""Describes for OpenAPI the routes that read their bodies themselves, which FastAPI cannot see into."""

from typing import Any

from pydantic import BaseModel

from indextts_client.audio.formats import CONTAINERS

AUDIO = {
    facts.media_type: {"schema": {"type": "string", "format": "binary"}} for facts in CONTAINERS.values()
}
SPEECH_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "The audio, or its events", "content": AUDIO | {"text/event-stream": {}}}
}
FAILURES: dict[int | str, dict[str, Any]] = {
    kind: {"description": "OpenAI's envelope: `error`, with `message`, `type`, `param` and `code`"}
    for kind in ("4XX", "5XX")
}


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inlined, node))
        if not isinstance(node, dict):
            return node
        node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        return {key: inlined(value) for key, value in node.items()}

    return {"requestBody": {"required": True, "content": {"application/json": {"schema": inlined(schema)}}}}
