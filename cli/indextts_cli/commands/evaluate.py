"""The `evaluate` command. Its slow steps come last, so that a mistake shows at once."""

from argparse import Namespace
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TypeVar

from tqdm import tqdm

from indextts_client import Client
from indextts_client.files import write_whole

from ..errors import CommandError, Exit
from ..evaluation.cases import read_cases
from ..evaluation.settings import RECORDED, Setting, read_settings
from ..evaluation.takes import read_clip, spoken, with_languages
from ..files.user_paths import require_clip, require_writable
from .arguments import inputs_of, server_urls, tls_of

T = TypeVar("T")
EXTRA = ("jinja2", "jiwer", "matplotlib", "opencc", "torch", "transformers")


def run(arguments: Namespace) -> None:
    _require_extra()
    given_voices = [require_clip(voice, Exit.MISSING) for voice in arguments.voice]
    cases = read_cases(arguments.list, given_voices, arguments.text_encoding, arguments.limit)
    settings = settings_of(arguments)
    tls = tls_of(arguments)
    inputs = inputs_of(arguments, {})
    for clip in [*given_voices, *(path for case in cases for path in (case.voice, case.recording))]:
        inputs.add(clip, "a clip")
    for setting in settings:
        inputs.add_clips(setting.controls)
    inputs.protect_from(arguments.output, arguments.json)
    for path in filter(None, [arguments.output, arguments.json]):
        require_writable(path)
    voices = {path: read_clip(path) for path in {case.voice for case in cases} if path}
    recordings = [read_clip(case.recording) for case in cases if case.recording]

    # These take seconds to import.
    from ..evaluation.report import Column, Report
    from ..evaluation.scores import Judge
    from ..evaluation.speakers import speaker_model
    from ..evaluation.words import Listener

    def with_progress(items: Iterable[T], title: str) -> list[T]:
        return list(tqdm(items, title, len(cases), leave=False, disable=None, unit="line"))

    judge = Judge(Listener(arguments.whisper), speaker_model(arguments.speaker_model), voices, arguments.lang)
    takes = {RECORDED: recordings} if len(recordings) == len(cases) else {}
    models = {}
    for setting in settings:
        with server_urls(setting.url, setting.repository) as urls, Client(urls, tls=tls) as client:
            models[f"Model of {setting.name}"] = client.info().model
            if arguments.base and setting is settings[0]:
                cases = with_languages(cases, setting, client)
            takes[setting.name] = with_progress(spoken(cases, setting, client), f"Speaking {setting.name}")
    columns = [
        Column(name, made, with_progress(map(judge.score, cases, made), f"Judging {name}"))
        for name, made in takes.items()
    ]
    method = {
        "List": arguments.list.name,
        "Whisper": arguments.whisper,
        "Speaker model": arguments.speaker_model,
        "Seed": str(arguments.seed),
        **models,
    }
    report = Report(method, cases, columns)
    if arguments.base:
        print("\n".join(f"{label}: {model}" for label, model in models.items()))
    print(report.text())
    if arguments.json:
        write_whole(arguments.json, report.json().encode())
    write_whole(arguments.output, report.html(arguments.show).encode())
    print(f"Wrote {arguments.output}")


def settings_of(arguments: Namespace) -> list[Setting]:
    controls = {"seed": arguments.seed, "lang": arguments.lang}
    defaults = Setting("", arguments.url, arguments.repository, stream=False, controls=controls)
    return read_settings(arguments.setting, defaults, arguments.base)


def _require_extra() -> None:
    for name in EXTRA:
        if not find_spec(name):
            raise CommandError(
                f"this command needs the evaluate extra ({name} is missing). "
                'In a checkout: pip install ".[evaluate]"'
            )
