"""Talks to the gateway's WebSocket."""

import json


def send(connection, kind, **content):
    connection.send(json.dumps({"type": kind, **content}))


def until(connection, last):
    """The messages up to one of that type, and the audio among them."""
    messages, audio = [], []
    while not messages or messages[-1]["type"] != last:
        if isinstance(received := connection.recv(30), bytes):
            audio.append(received)
        else:
            messages.append(json.loads(received))
    return messages, audio


def kinds(messages):
    return [message["type"] for message in messages]


def of_kind(messages, kind):
    return [message for message in messages if message["type"] == kind]
