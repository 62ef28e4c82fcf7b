"""The `serve` command, and the parts of `doctor` and `read` that need the server's packages.

Each function imports those packages itself, because a client-only install lacks their dependencies.
"""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from indextts_client.controls import CONTROLS
from indextts_protocol.direction.turns import find_turns
from indextts_protocol.voices import language_code

from ..console import warn
from ..errors import CommandError
from ..local_server import report_ready
from .kept_gateway import KeptGateway

if TYPE_CHECKING:
    from indextts_runtime.server.ports import Ports
    from indextts_runtime.settings import Settings


def serve(arguments: Namespace) -> None:
    if (arguments.api_key or arguments.keys) and not arguments.gateway:
        warn("the keys guard only the gateway, and none is started without --gateway")
    with server_extra():
        from indextts_runtime.errors import SetupError
        from indextts_runtime.manifest.exported_parts import check_format
        from indextts_runtime.repository.parts import open_parts
        from indextts_runtime.server import supervisor
        from indextts_runtime.server.ports import Ports
        from indextts_runtime.settings import Settings
    options = {field.name: getattr(arguments, field.name) for field in fields(Settings)}
    given = {name: value for name, value in options.items() if value is not None}
    try:
        settings = replace(Settings.from_environment(), **given)
        ports = Ports(
            arguments.host,
            arguments.http_port,
            arguments.grpc_port,
            arguments.metrics_port,
            arguments.health_port,
            arguments.monitor_host,
        )
        check_format(arguments.repository)
        parts = open_parts(arguments.repository, settings)
        ports = ports.claimed()
        has_gateway = arguments.gateway and any(part.is_indextts for part in parts)
        if arguments.gateway and not has_gateway:
            print("No gateway is started, as this repository does not hold IndexTTS", flush=True)
        with _gateway(arguments, ports, settings) if has_gateway else nullcontext() as gateway:
            supervisor.serve(
                arguments.repository,
                settings,
                ports,
                on_ready=partial(_announce, ports, arguments.notify_fd),
                verbose=arguments.verbose,
                allowed_hosts=arguments.allow_host,
                gateway_is_up=gateway.is_up if gateway else lambda: True,
            )
            if arguments.notify_fd is None:
                print("Stopped", flush=True)
    except SetupError as error:
        raise CommandError(str(error)) from error


def _announce(ports: "Ports", notify_fd: int | None) -> None:
    """Says that the server is ready: to the command that started it if one did, or else to the user."""
    if notify_fd is None:
        print(f"Ready. {ports.describe()}", flush=True)
    else:
        report_ready(notify_fd, {"grpc": ports.address(ports.grpc)})


def _gateway(arguments: Namespace, ports: "Ports", settings: "Settings") -> KeptGateway:
    from .arguments import api_keys_of, defaults_of, label_of, origins_of

    # A mistake is reported now, and not by a gateway that fails to start, or by each request.
    if language := defaults_of(arguments).language:
        read_here("a", {"lang": language_code(language)}, arguments.repository)
    label_of(arguments)
    if (api_keys_of(arguments) or arguments.keys) and arguments.host not in ("127.0.0.1", "::1", "localhost"):
        warn(
            f"the keys guard only the gateway; whoever reaches Triton's ports on {arguments.host} needs none"
        )
    options = [
        f"--url={ports.address(ports.grpc)}",
        f"--host={arguments.host}",
        f"--max-body-mb={arguments.max_body_mb}",
        f"--answer-buffer-mb={settings.answer_buffer_mb}",
    ]
    # Other users can see a process's options, but not its environment.
    variables = {
        "INDEXTTS_API_KEY": "\n".join(api_keys_of(arguments)),
        "INDEXTTS_KEYS": str(arguments.keys or ""),
        "INDEXTTS_PROVIDER": arguments.provider,
        "INDEXTTS_LABEL": arguments.label,
        "INDEXTTS_ALLOW_HOSTS": ",".join(arguments.allow_host),
        "INDEXTTS_ALLOW_ORIGINS": ",".join(origins_of(arguments)),
        "INDEXTTS_DEFAULTS": shlex.join(arguments.default),
    }
    return KeptGateway(options, arguments.gateway_port, variables, settings.stall_seconds)


def find_triton() -> Path:
    with server_extra():
        from indextts_runtime.errors import SetupError
        from indextts_runtime.server.installation import install_into
        from indextts_runtime.settings import Settings
    try:
        with TemporaryDirectory() as scratch:
            return install_into(Path(scratch), Settings.from_environment().triton_home).executable
    except SetupError as error:
        raise CommandError(str(error)) from error


def describe_repository(root: Path) -> Iterator[str]:
    """Checks each part's files, opens its device and plans its memory, as `serve` does first."""
    with server_extra():
        from indextts_runtime.errors import SetupError
        from indextts_runtime.manifest.exported_parts import check_format
        from indextts_runtime.repository.parts import open_parts
        from indextts_runtime.settings import Settings

        try:
            check_format(root)
            for part in open_parts(root, Settings.from_environment()):
                manifest = part.manifest
                facts = [manifest.title, manifest.engine, manifest.precision, f"preset {manifest.preset}"]
                facts.append(f"on {part.device.name}")
                slots = part.memory_plan.cache.slots
                if part.is_indextts:
                    facts.append(f"with room for {slots} segments at once")
                yield ", ".join(facts)
        except SetupError as error:
            raise CommandError(str(error)) from error


def read_here(text: str, controls: dict[str, Any], root: Path | None) -> tuple[list[str], list[str]]:
    """Returns the spoken segments and the warnings. Without a repository, each turn is one segment."""
    with server_extra():
        from indextts_runtime.errors import InvalidInput, SetupError
        from indextts_runtime.repository.parts import Repository
        from indextts_runtime.settings import Settings
        from indextts_runtime.text.frontend import TextFrontend, spoken_form
        from indextts_runtime.text.normalize.glossary import parse_glossary
        from indextts_runtime.text.scene.reader import SceneReader
    values: dict[str, Any] = (
        {name: entry.default for name, entry in CONTROLS.items()} | {"glossary": ""} | controls
    )
    language, glossary = values["lang"], values["glossary"]
    limit = controls.get("max_text_tokens_per_segment")
    try:
        if root:
            frontend = TextFrontend(Repository.open(root, Settings.from_environment()))
            limit = None if limit is None else max(1, limit)
            prepared = SceneReader(frontend).prepare(
                text, language, limit, values["text_normalization"], glossary
            )
            return [segment.spoken for segment in prepared.segments], prepared.warnings
        if not values["text_normalization"]:
            raise CommandError("--no-text-normalization needs a server or --repository, for the vocabulary")
        warnings: list[str] = []
        turns = [turn.text for turn in find_turns(text, warnings)] or [text]
        lines = [spoken_form(each, language, parse_glossary(glossary), warnings) for each in turns]
        return lines, list(dict.fromkeys(warnings))
    except (InvalidInput, SetupError) as error:
        raise CommandError(str(error)) from error


@contextmanager
def server_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(
            f"this command needs the server extra ({error.name} is missing). "
            'In a checkout: pip install ".[server]"'
        ) from error
