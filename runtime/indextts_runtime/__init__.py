"""The runtime holds the code that the Triton models run, and the supervisor that starts the server."""

import os

# ONNX Runtime sends telemetry to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
