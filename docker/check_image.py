"""Fails the image's build unless Python sees the pinned packages, and can import every model.

python docker/check_image.py constraints.txt
"""

import importlib
import pkgutil
import re
import sys
from importlib.metadata import distributions
from pathlib import Path


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def wrong_packages(constraints: str) -> list[str]:
    """Looks at every copy that Python can see, as one on the base image's PYTHONPATH would hide ours."""
    pins = {normalized(name): pin for name, pin in re.findall(r"^(\S+)==(\S+)", constraints, re.MULTILINE)}
    pins["onnxruntime-gpu"] = pins["onnxruntime"]
    return [
        f"{package.name} is {package.version} in {package.locate_file('')}, and must be {pin}"
        for package in distributions()
        if (pin := pins.get(normalized(package.name))) and package.version.partition("+")[0] != pin
    ]


def main() -> None:
    if wrong := wrong_packages(Path(sys.argv[1]).read_text(encoding="utf-8")):
        sys.exit("\n".join(f"error: {line}" for line in wrong))
    numpy = importlib.import_module("numpy")
    if not numpy.__version__.startswith("1."):
        sys.exit(f"error: {numpy.__file__} is NumPy {numpy.__version__}, and Triton's Python backend needs 1")
    models = importlib.import_module("indextts_runtime.models")
    for module in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):
        importlib.import_module(module.name)
    for name in ("indextts_runtime.server.supervisor", "indextts_cli.commands.gateway", "onnxruntime"):
        importlib.import_module(name)
    print(f"Python {sys.version.split()[0]} has NumPy {numpy.__version__}, and imports the runtime")


if __name__ == "__main__":
    main()
