"""Prints, as JSON, the public names of the source tree that it runs in.

It runs with each version's packages, so it may use only what every version has. Each name is a phrase that
holds all that a caller relies on, such as a parameter's position, so that a change shows as a lost name.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest import mock

from fastapi import APIRouter
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

import indextts_client
import indextts_gateway as gateway
from indextts_cli import main as cli
from indextts_runtime.settings import Settings

ADAPTERS = {
    "indextts_client.companions.chatterbox": "use_remote_flow_encoder",
    "indextts_client.companions.personaplex": "use_remote_depformer",
}
# `serve` sets these for its own models, and users never do.
PRIVATE_VARIABLES = {"INDEXTTS_GATE", "INDEXTTS_INNER_KEY"}

names = defaultdict(list)  # By kind.
required = {}  # For each function, command and model, the arguments that a caller must give.


def list_client():
    for name in indextts_client.__all__:
        list_class(name, getattr(indextts_client, name))
    for module, name in ADAPTERS.items():
        list_function(f"{module}.{name}", getattr(importlib.import_module(module), name))


def list_class(name, cls):
    names["client"] += [f"{name} is a {base.__name__}" for base in cls.__mro__]
    names["client"] += [f"{name}.{field}" for field in inspect.get_annotations(cls) if field[0] != "_"]
    for attribute, member in inspect.getmembers(cls):
        is_public = not attribute.startswith("_") or attribute == "__init__"
        if is_public and (inspect.isfunction(member) or inspect.ismethod(member)):
            list_function(f"{name}.{attribute}", member)
        elif not attribute.startswith("_"):
            names["client"].append(f"{name}.{attribute}")


def list_function(name, function):
    names["client"].append(f"async {name}()" if inspect.iscoroutinefunction(function) else f"{name}()")
    required[name] = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        names["client"].append(f"{name}() takes {parameter.name}")
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            names["client"].append(f"{name}() takes {parameter.name} at position {position}")
        if parameter.default is not parameter.empty:
            names["client"].append(f"{name}() has the default {parameter.name}={parameter.default!r}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required[name].append(parameter.name)


def command_line_parser():
    """Stops the entry point as it starts to parse, because only the entry point's name is promised."""
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse_args,
        suppress(SystemExit),
    ):
        parse_args.side_effect = SystemExit
        cli.main()
    return parse_args.call_args.args[0]


def list_command(command, parser):
    names["commands"].append(command)
    required[command] = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                list_command(f"{command} {name}", subparser)
        elif action.help != argparse.SUPPRESS:
            flags = action.option_strings or [action.metavar or action.dest]
            for flag in flags:
                names["commands"].append(f"{command} {flag}")
                names["commands"] += [f"{command} {flag} {choice}" for choice in action.choices or []]
            if action.required:
                required[command].append(flags[-1])


def list_routes():
    for found in pkgutil.walk_packages(gateway.__path__, f"{gateway.__name__}."):
        members = vars(importlib.import_module(found.name)).values()
        for router in [member for member in members if isinstance(member, APIRouter)]:
            for route in router.routes:
                methods = getattr(route, "methods", ["WebSocket"])
                names["routes"] += [f"{method} {route.path}" for method in methods]


def list_tensors():
    for path in Path("model_repository").glob("*/config.pbtxt"):
        config = text_format.Parse(path.read_text(encoding="utf-8"), model_config_pb2.ModelConfig())
        for direction, tensors in {"takes": config.input, "gives": config.output}.items():
            for tensor in tensors:
                datatype = model_config_pb2.DataType.Name(tensor.data_type)
                names["tensors"].append(f"{config.name} {direction} {tensor.name} {datatype} {tensor.dims}")
        required[config.name] = [tensor.name for tensor in config.input if not tensor.optional]


def list_environment_variables():
    """A setting's variable is made from its name. The others are spelt out where they are read."""
    variables = set(Settings().to_environment())
    for pattern in ("client/**/*.py", "runtime/**/*.py", "docker/*.sh", "docker/compose.yaml"):
        for path in Path().glob(pattern):
            variables.update(re.findall(r"INDEXTTS_[A-Z_]+", path.read_text(encoding="utf-8")))
    names["environment variables"] = sorted(variables - PRIVATE_VARIABLES)


def list_make_names():
    """Make's own database has the targets. It is asked about a file that exists, so that nothing runs."""
    command = ["make", "--print-data-base", "--no-builtin-rules", "--question", "Makefile"]
    database = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for entry in database.split("\n\n"):
        # A name that only .PHONY still mentions has neither a recipe nor prerequisites.
        target = re.search(r"^([a-z][a-z0-9-]*):(.*)$", entry, re.MULTILINE)
        if target and (target[2].strip() or "\n\t" in entry):
            names["make targets"].append(target[1])
    makefile = Path("Makefile").read_text(encoding="utf-8")
    read = set(re.findall(r"\$\(([A-Z_]+)\)", makefile))
    internal = set(re.findall(r"^([A-Z_]+) :?=", makefile, re.MULTILINE)) | {"MAKE", "MAKECMDGOALS"}
    with_default = set(re.findall(r"^([A-Z_]+) \?=", makefile, re.MULTILINE))
    names["make variables"] = sorted((read - internal) | with_default)


def main():
    list_client()
    list_command("indextts-triton", command_line_parser())
    list_routes()
    list_tensors()
    list_environment_variables()
    list_make_names()
    packages = ["indextts_client", "indextts_export", "indextts_runtime"]
    files = {package: importlib.import_module(package).__file__ for package in packages}
    print(json.dumps({"names": names, "required": required, "files": files}))


if __name__ == "__main__":
    main()
