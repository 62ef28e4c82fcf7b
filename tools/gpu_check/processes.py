"""Holds what the parts' processes and the models' processes have in common."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def child_environment() -> dict[str, str]:
    """Lets a child import the project without installing it, and leaves its output unbuffered."""
    folders = [str(CHECKOUT / name) for name in (".", "protocol", "export", "runtime")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
    }
