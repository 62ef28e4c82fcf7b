"""Prints, as JSON, the public names of the source tree that it runs in.

It runs with each version's packages, so it may use only what every version has. Each name is a phrase that
holds all that a caller relies on, such as a parameter's position, so that a change shows as a lost name. It
maps to the words that a page must have to show that name.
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
from indextts_runtime.settings import Settings

IS_SPLIT = Path("cli").exists()  # The client's package once held the command line and the gateway too.
cli = importlib.import_module("indextts_cli.main" if IS_SPLIT else "indextts_client.cli")
gateway = importlib.import_module("indextts_gateway" if IS_SPLIT else "indextts_client.gateway")

ADAPTERS = {
    "indextts_client.companions.chatterbox": "use_remote_flow_encoder",
    "indextts_client.companions.personaplex": "use_remote_depformer",
}
# `serve` sets these for its own models, and users never do.
PRIVATE_VARIABLES = {"INDEXTTS_GATE", "INDEXTTS_INNER_KEY"}

names = defaultdict(dict)  # By kind.
required = {}  # For each function, command and model, the arguments that a caller must give.


def note(kind, phrase, *words):
    names[kind][phrase] = words or [phrase]


def list_client():
    for name in indextts_client.__all__:
        list_class(name, getattr(indextts_client, name))
    for module, name in ADAPTERS.items():
        list_function(f"{module}.{name}", getattr(importlib.import_module(module), name), name)


def list_class(name, cls):
    for base in cls.__mro__:
        note("client", f"{name} is a {base.__name__}", name, base.__name__)
    fields = [field for base in cls.__mro__ for field in inspect.get_annotations(base)]
    for attribute, member in (dict.fromkeys(fields) | dict(inspect.getmembers(cls))).items():
        if attribute == "__init__" and inspect.isfunction(member):
            list_function(name, member, name)
        elif attribute.startswith("_"):
            continue
        elif inspect.isfunction(member) or inspect.ismethod(member):
            list_function(f"{name}.{attribute}", member, attribute)
        else:
            note("client", f"{name}.{attribute}", attribute)


def list_function(name, function, word):
    note("client", f"async {name}()" if inspect.iscoroutinefunction(function) else f"{name}()", word)
    required[name] = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        facts = [f"takes {parameter.name}"]
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            facts.append(f"takes {parameter.name} at position {position}")
        if parameter.default is not parameter.empty:
            facts.append(f"has the default {parameter.name}={parameter.default!r}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required[name].append(parameter.name)
        for fact in facts:
            note("client", f"{name}() {fact}", word, parameter.name)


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
    note("commands", command, command.split()[-1])
    required[command] = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                list_command(f"{command} {name}", subparser)
        elif action.help != argparse.SUPPRESS:
            flags = action.option_strings or [action.metavar or action.dest]
            for flag in flags:
                for choice in ["", *(action.choices or [])]:
                    # A user has also seen --help, so each of these counts as shown.
                    note("commands", f"{command} {flag} {choice}".strip(), command.split()[-1])
            if action.required:
                required[command].append(flags[-1])


def list_routes():
    for found in pkgutil.walk_packages(gateway.__path__, f"{gateway.__name__}."):
        members = vars(importlib.import_module(found.name)).values()
        for router in [member for member in members if isinstance(member, APIRouter)]:
            for route in router.routes:
                for method in getattr(route, "methods", ["WebSocket"]):
                    note("routes", f"{method} {route.path}", route.path.partition("{")[0])


def list_tensors():
    for path in Path("model_repository").glob("*/config.pbtxt"):
        config = text_format.Parse(path.read_text(encoding="utf-8"), model_config_pb2.ModelConfig())
        for direction, tensors in {"takes": config.input, "gives": config.output}.items():
            for tensor in tensors:
                datatype = model_config_pb2.DataType.Name(tensor.data_type)
                phrase = f"{config.name} {direction} {tensor.name} {datatype} {tensor.dims}"
                note("tensors", phrase, config.name, tensor.name)
        required[config.name] = [tensor.name for tensor in config.input if not tensor.optional]


def list_environment_variables():
    """A setting's variable is made from its name. The others are spelt out where they are read."""
    settings = Settings().to_environment()
    variables = set(settings)
    for pattern in ("*/indextts_*/**/*.py", "docker/*.sh", "docker/compose.yaml"):
        for path in Path().glob(pattern):
            variables.update(re.findall(r"INDEXTTS_[A-Z_]+", path.read_text(encoding="utf-8")))
    for variable in variables - PRIVATE_VARIABLES:
        # The docs give a rule by which each option of `serve` has a variable.
        option = variable.removeprefix("INDEXTTS_").lower().replace("_", "-")
        note("environment variables", variable, f"--{option}" if variable in settings else variable)


def list_make_names():
    """Make's own database has the targets. It is asked about a file that exists, so that nothing runs."""
    command = ["make", "--print-data-base", "--no-builtin-rules", "--question", "Makefile"]
    database = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for entry in database.split("\n\n"):
        # A name that only .PHONY still mentions has neither a recipe nor prerequisites.
        target = re.search(r"^([a-z][a-z0-9-]*):(.*)$", entry, re.MULTILINE)
        if target and (target[2].strip() or "\n\t" in entry):
            note("make targets", target[1])
    makefile = Path("Makefile").read_text(encoding="utf-8")
    read = set(re.findall(r"\$\(([A-Z_]+)\)", makefile))
    internal = set(re.findall(r"^([A-Z_]+) :?=", makefile, re.MULTILINE)) | {"MAKE", "MAKECMDGOALS"}
    with_default = set(re.findall(r"^([A-Z_]+) \?=", makefile, re.MULTILINE))
    for variable in (read - internal) | with_default:
        note("make variables", variable)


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
