"""Writes a file of made-up keys, and calls a gateway with one of them."""

import hashlib
import json

from prometheus_client.parser import text_string_to_metric_families

from testkit.conformance.kit import clip
from testkit.gateways import QUICK

SPEECH, VOICES = "/v1/audio/speech", "/v1/audio/voices"


def secret_of(name):
    return f"made-up-{name[::-1]}"


def write_keys(path, keys):
    lines = []
    for name, fields in keys.items():
        fields = {"sha256": hashlib.sha256(secret_of(name).encode()).hexdigest()} | fields
        lines += [f"[{name}]", *(f"{field} = {json.dumps(value)}" for field, value in fields.items())]
    path.write_text("\n".join(lines))
    return path


class Holder:
    """Somebody who has a key."""

    def __init__(self, gateway, name):
        self.gateway, self.name = gateway, name
        self.headers = {"Authorization": f"Bearer {secret_of(name)}"}

    def call(self, method, path, **options):
        return self.gateway.http.request(method, path, headers=self.headers, **options)

    def speak(self, text="Hi.", extra=None, **fields):
        body = {"input": text, "seed": 1, "extra_params": QUICK | (extra or {}), **fields}
        return self.call("POST", SPEECH, json=body)

    def stream(self, **body):
        return self.gateway.http.stream("POST", SPEECH, json=body, headers=self.headers)

    def socket(self):
        return self.gateway.socket(additional_headers=self.headers)

    def register(self, name, audio="voice_a", **fields):
        form = {"name": name, "consent": "form 7", **fields}
        return self.call("POST", VOICES, data=form, files={"audio_sample": clip(audio)})

    def voices(self):
        return {each["name"]: each for each in self.call("GET", VOICES).json()["uploaded_voices"]}

    def samples(self):
        families = text_string_to_metric_families(self.call("GET", "/metrics").text)
        return [sample for family in families for sample in family.samples]

    def used(self, name, **labels):
        """Sums one of the gateway's metrics for this key."""
        labels["key"] = self.name
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == f"indextts_gateway_{name}" and labels.items() <= sample.labels.items()
        )
