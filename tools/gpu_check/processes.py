"""Holds what the parts' processes and the models' processes have in common."""

import os

from testkit.paths import CHECKOUT


def child_environment() -> dict[str, str]:
    """Lets a child import the project without installing it, and leaves its output unbuffered."""
    folders = [str(CHECKOUT / name) for name in (".", "protocol", "export", "runtime")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
    }
