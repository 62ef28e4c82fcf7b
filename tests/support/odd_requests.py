"""Draws malformed and extreme requests for the HTTP and gRPC ports of a server that a test has started."""

import gzip
import json
import struct
import zlib

from tritonclient.grpc import service_pb2

from testkit.load import voice

NUMBERS = [0, 1, -1, 2, 255, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
STRINGS = [
    "",
    "a",
    "\0",
    "../x",
    "%s%n",
    "好",
    "a" * 70_000,
    "1",
    "-1",
    "text",
    "audio",
    "tts",
    "TIMESTAMPS",
    "9" * 30,
]
DATATYPES = ["BYTES", "FP32", "INT32", "INT64", "BOOL", "FP16", "BF16", "UINT8", "FP64", "", "STRING"]
PARAMETERS = [
    "binary_data_size", "binary_data", "binary_data_output", "classification", "priority", "timeout",
    "sequence_id", "sequence_start", "sequence_end", "shared_memory_region", "shared_memory_offset",
    "shared_memory_byte_size", "triton_enable_empty_final_response", "triton_x", "lead_ms", "traceparent",
    "omit_silence", "indextts-caller",
]  # fmt: skip
SPEECH = {"text": b"Hi.", "max_mel_tokens": 1, "diffusion_steps": 1}
VALID = {
    "tts": SPEECH,
    "tts_stream": SPEECH,
    "tts_ensemble": SPEECH,
    "text_frontend": {"text": b"Hi 5."},
    "voices": {"action": b"list", "name": b"nobody"},
    "audio_features": {"clip": voice(0), "input_name": b"ref_audio"},
    "voice_encoder": {"clip": voice(0), "input_name": b"ref_audio"},
    "talker": {"wanted": 1},
    "s2mel": {"codes": 1},
    "gpt_decoder": {},
    "nothing": {"text": b"Hi."},
}
ROUTES = [
    "", "/health/ready", "/logging", "/trace/setting", "/repository/index", "/repository/models/tts/load",
    "/repository/models/nothing/unload", "/models/stats", "/models/tts/config",
    "/models/tts/versions/0/stats",
    "/models/tts/versions/" + "9" * 30, "/models/tts/trace/setting", "/systemsharedmemory/status",
    "/systemsharedmemory/region/a/register", "/systemsharedmemory/unregister",
    "/cudasharedmemory/region/a/register", "/models/" + "a" * 5000, "/models//infer",
    "/%00", "/models/tts/%ff",
]  # fmt: skip
KEYS = ["key", "offset", "byte_size", "raw_handle", "b64", "device_id", "ready", "parameters", "config", "id"]
KEYS += [
    "log_format",
    "log_verbose_level",
    "log_file",
    "trace_level",
    "trace_rate",
    "trace_count",
    "trace_file",
]
HEADERS = {
    "Content-Type": ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain", ""],
    "Accept-Encoding": ["gzip", "deflate", "gzip;q=x", "gzip;q=1e999", ",;,", "*", "gzip;q=", "a" * 400],
    "Content-Encoding": ["gzip", "deflate", "x"],
    "Inference-Header-Content-Length": [*map(str, NUMBERS), "x", ""],
    "Transfer-Encoding": ["chunked", "x"],
    "Expect": ["100-continue", "x"],
    "traceparent": ["x", "00-" + "0" * 32, "a" * 8000],
    "Connection": ["upgrade", "close"],
}


def odd_value(draw, depth=0):
    kinds = [NUMBERS, STRINGS, [None, True, 0.5, 1e308, [], {}]]
    if depth < 2 and draw.random() < 0.3:
        items = [odd_value(draw, depth + 1) for _ in range(draw.randint(1, 3))]
        return draw.choice([items, {draw.choice(KEYS + PARAMETERS): item for item in items}])
    return draw.choice(draw.choice(kinds))


def mutated(value, draw):
    """Replaces, adds, repeats or removes one part of a JSON value."""
    if not value or not isinstance(value, list | dict) or draw.random() < 0.05:
        return odd_value(draw)
    value = value.copy()
    place = draw.choice(list(value)) if isinstance(value, dict) else draw.randrange(len(value))
    match draw.randrange(8):
        case 0:
            del value[place]
        case 1 | 2 if isinstance(value, dict):
            value["parameters"] = {
                draw.choice(PARAMETERS): odd_value(draw, 2) for _ in range(draw.randint(1, 3))
            }
        case 1:
            value += [value[place]] * draw.choice([1, 1000])
        case _:
            value[place] = mutated(value[place], draw)
    return value


def raw(value):
    return struct.pack("<I", len(value)) + value if isinstance(value, bytes) else struct.pack("<i", value)


def damaged(content, draw):
    place = draw.choice([0, draw.randint(0, len(content))])
    middle = draw.choice(
        [b"", b"\xff" * 4, b"\0" * 4, b"\x01", b"[" * 300_000, b'{"a":' * 100_000, b"a=b&" * 1_500_000]
    )
    return content[:place] + middle + draw.choice([b"", content[place:], content[place + len(middle) :]])


def http_request(draw):
    """Gives the bytes of one request."""
    model = draw.choice(list(VALID))
    route, binary, headers = draw.choice(["infer", "infer", "generate", "generate_stream", "other"]), b"", {}
    values = {
        name: x.decode("latin-1")[:99] if isinstance(x, bytes) else x for name, x in VALID[model].items()
    }
    path, content = f"/v2/models/{model}/{route}", values
    if route == "other":
        path, content = "/v2" + draw.choice(ROUTES), {draw.choice(KEYS): odd_value(draw) for _ in range(3)}
    elif route == "infer":
        content = {"inputs": [], "outputs": [{"name": draw.choice(["details", "audio", "spoken", "codes"])}]}
        for name, value in VALID[model].items():
            tensor = {
                "name": name,
                "shape": [1],
                "datatype": "BYTES" if isinstance(value, bytes) else "INT32",
            }
            if draw.random() < 0.5:
                binary += raw(value)
                content["inputs"].append(tensor | {"parameters": {"binary_data_size": len(raw(value))}})
            else:
                content["inputs"].append(tensor | {"data": [values[name]]})
    for _ in range(draw.choice([0, 1, 1, 1, 2])):
        content = mutated(content, draw)
    body = json.dumps(content).encode()
    if draw.random() < 0.05:
        nested = b"[" * 200_000 + b"]" * 200_000
        body = body.replace(draw.choice([b'"Hi."', b"[1]", b"1"]), nested, 1)
    if binary:
        headers["Inference-Header-Content-Length"] = len(body)
        body += damaged(binary, draw) if draw.random() < 0.3 else binary
    if draw.random() < 0.1:
        body = damaged(body, draw)
    if draw.random() < 0.3:
        name = draw.choice(list(HEADERS))
        headers[name] = draw.choice(HEADERS[name])
    if draw.random() < 0.9:
        body = {"gzip": gzip.compress, "deflate": zlib.compress}.get(headers.get("Content-Encoding"), bytes)(
            body
        )
    if headers.get("Transfer-Encoding") == "chunked":
        body = b"".join(b"1\r\n%c\r\n" % byte for byte in body[:20_000]) + b"0\r\n\r\n"
    else:
        headers["Content-Length"] = len(body)
    method = draw.choice(["POST"] * 12 + ["GET", "HEAD", "PUT"])
    lines = [f"{method} {path} HTTP/1.1", "Host: x", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def grpc_request(draw):
    """Gives the name of a method, and the bytes of its message."""
    if draw.random() < 0.15:
        method = draw.choice(service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods)
        message = getattr(service_pb2, method.input_type.name)()
        for field in message.DESCRIPTOR.fields:
            if not field.is_repeated and field.type in (
                field.TYPE_STRING,
                field.TYPE_UINT64,
                field.TYPE_INT64,
            ):
                setattr(
                    message,
                    field.name,
                    draw.choice(STRINGS if field.type == field.TYPE_STRING else NUMBERS[3:-1]),
                )
        if "settings" in message.DESCRIPTOR.fields_by_name:
            setting = message.settings[draw.choice(KEYS[-7:])]
            setting.value.append(
                draw.choice(STRINGS)
            ) if method.name == "TraceSetting" else setting.SetInParent()
        return method.name, message.SerializeToString()
    model = draw.choice(list(VALID))
    request = service_pb2.ModelInferRequest(model_name=model)
    is_raw = draw.random() < 0.7
    for name, value in VALID[model].items():
        tensor = request.inputs.add(
            name=name, datatype="BYTES" if isinstance(value, bytes) else "INT32", shape=[1]
        )
        if is_raw:
            request.raw_input_contents.append(raw(value))
        else:
            (
                tensor.contents.bytes_contents if isinstance(value, bytes) else tensor.contents.int_contents
            ).append(value)
    for _ in range(draw.choice([1, 1, 2])):
        _mutate(request, draw)
    content = request.SerializeToString()
    return draw.choice(["ModelInfer", "ModelStreamInfer"]), damaged(
        content, draw
    ) if draw.random() < 0.05 else content


def _mutate(request, draw):
    tensor = draw.choice(request.inputs) if request.inputs else request.inputs.add()
    contents = request.raw_input_contents
    match draw.randrange(10):
        case 0:
            tensor.shape[:] = draw.choices(NUMBERS, k=draw.choice([0, 1, 1, 2, 40]))
        case 1:
            tensor.datatype = draw.choice(DATATYPES)
        case 2:
            request.inputs.append(tensor)
            contents.extend(contents[:1] * draw.randint(0, 1))
        case 3 | 4 if contents:
            place = draw.randrange(len(contents))
            contents[place] = damaged(contents[place], draw)
        case 5:
            del contents[draw.randint(0, 1) :]
        case 6:
            tensor.contents.bytes_contents.extend([b"\xff"] * draw.choice([1, 1000]))
        case 7:
            request.id, request.model_version = draw.choice(STRINGS), draw.choice(["", "", "", *STRINGS])
        case _:
            output = request.outputs.add(name=draw.choice(["details", "audio", "spoken", "codes", ""]))
            parameters = draw.choice([request, tensor, output]).parameters
            for name in draw.sample(PARAMETERS, 2):
                kind, values = draw.choice(
                    [("int64_param", NUMBERS), ("string_param", STRINGS), ("bool_param", [True])]
                )
                setattr(parameters[name], kind, draw.choice(values))
