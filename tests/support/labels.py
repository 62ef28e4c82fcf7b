"""Reads the label of synthetic speech as FFmpeg does, and takes it off."""

import io
import json
import struct

import av


def label_in(data):
    with av.open(io.BytesIO(data)) as file:
        text = (file.metadata | file.streams.audio[0].metadata).get("AIGC")
    return text and json.loads(text)


def untagged(wav):
    """Gives a whole WAV file without the tag that follows its samples."""
    end = 44 + struct.unpack("<I", wav[40:44])[0]
    assert wav[end : end + 4] == b"id3 " and struct.unpack("<I", wav[4:8]) == (len(wav) - 8,)
    return b"RIFF" + struct.pack("<I", end - 8) + wav[8:end]
