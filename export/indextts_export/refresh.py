"""Exports a repository's stale parts again, each from its own source and for its own target."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import load_manifest
from indextts_runtime.manifest.exported_parts import ExportedPart, how_to_export_again
from indextts_runtime.manifest.manifests import FORMAT_VERSION

from .checkpoint.files import MODELS
from .companions import COMPANIONS, aligner
from .companions.recognition import recognise_source
from .engine_choice import PartExport, export_named
from .errors import ExportError, warn
from .graphs.target import Target
from .parts import find_part
from .repository.fingerprint import exporter_digest
from .repository.staging import set_aside
from .resources import check_resources

KNOWN_PARTS = [*(f"IndexTTS-{version}" for version in MODELS), aligner.MODEL]
KNOWN_PARTS += [recipe.model for recipe in COMPANIONS.values()]


def refresh_parts(root: Path) -> None:
    """Exports again each part that other code exported. A failure leaves that part as it was.

    An optional part of another format whose weights are gone is moved out, so that the rest can be served.
    """
    for part in ExportedPart.all_in(root):
        if _is_current(part):
            continue
        found = None
        try:
            target = Target(**part.target)
            found = _find_again(part, target)
            export_named([found], root, target, skip_if_current=True)
        except ExportError as error:
            reason = f"{part.title} is stale, and could not be exported again: {error}"
            if part.format_version == FORMAT_VERSION:
                warn(f"{reason}\nIt stays as it is. {how_to_export_again([part])}")
            elif found or part.is_indextts:
                raise ExportError(f"{reason}\n{_how_to_mend(part)}") from error
            else:
                _set_aside(part, reason)


def _is_current(part: ExportedPart) -> bool:
    with suppress(SetupError):
        return load_manifest(part.root, part.path).exporter == exporter_digest()
    return False


def _find_again(part: ExportedPart, target: Target) -> PartExport:
    if part.title not in KNOWN_PARTS:
        raise ExportError("this release does not know it")
    source = part.source or recognise_source(part)
    if not source:
        raise ExportError("its source was not recorded, and it was not recognised as the official weights")
    checkpoint = Path(source.checkpoint) if source.checkpoint else None
    check = partial(check_resources, part.root, target.number_format)
    return find_part(
        part.model, checkpoint, source.revisions, part.root, check, heads=part.heads, fine_tune=part.fine_tune
    )


def _how_to_mend(part: ExportedPart) -> str:
    unless = "" if part.is_indextts else f", unless you move {part.title} out of it"
    return f"Until it is, {part.root} cannot be served{unless}. {how_to_export_again([part])}"


def _set_aside(part: ExportedPart, reason: str) -> None:
    root = part.root.resolve()
    place = root.with_name(f"{root.name}.set-aside") / time.strftime("%Y%m%d-%H%M%S") / part.title
    set_aside(part.path.parent, place)
    message = f"{reason}\nIt is not served, and was moved to {place}. {how_to_export_again([part])}"
    place.with_suffix(".txt").write_text(f"{message}\n", encoding="utf-8")  # A container's log is soon gone.
    warn(message)
