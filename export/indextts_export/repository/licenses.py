"""Puts the licences of a checkpoint's weights into its export, which is a copy of those weights."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from indextts_runtime.errors import first_line

NAME = "LICENSE-WEIGHTS.txt"
LICENSE_FILE = re.compile(r"(?:licen[cs]e|copying|notice|disclaimer)(?:[-_.].*)?", re.IGNORECASE)
NAMES_ON_THE_HUB = ("LICENSE", "LICENSE.txt", "LICENSE.md", "LICENSE_ZH.txt")
# A file in the hub's cache has its repository and its commit in its path.
IN_HUB_CACHE = re.compile(
    r"(?P<snapshot>.*/models--(?P<repository>[^/]+)/snapshots/(?P<commit>[0-9a-f]{40}))/"
)
HEADING = "The graphs of this export hold trained weights. Those keep their own licences, which follow.\n"
RULE = "=" * 80


def write_licenses(weights: Iterable[Path], published_at: Iterable[str], folder: Path) -> None:
    """Copies the licences that lie beside the weights. `published_at` names the originals on the hub."""
    sections = [HEADING.encode()]
    for source, files in _find(weights).items():
        for path in files:
            sections += [f"\n{RULE}\n{path.name} of {source}\n{RULE}\n\n".encode(), path.read_bytes()]
    pages = "".join(f"  https://huggingface.co/{repository}\n" for repository in dict.fromkeys(published_at))
    ending = (
        f"\n{RULE}\nWhere weights came with no licence file, their maker's page gives the terms:\n{pages}"
    )
    (folder / NAME).write_bytes(b"".join([*sections, ending.encode()]))


def _find(weights: Iterable[Path]) -> dict[str, list[Path]]:
    """Returns the licence files by their source, which is a repository on the hub or the name of a folder."""
    folders, snapshots = {}, {}
    for path in weights:
        if cached := IN_HUB_CACHE.match(str(path)):
            source = cached["repository"].replace("--", "/")
            snapshots[source], folders[Path(cached["snapshot"])] = cached["commit"], source
        else:
            folders[path.parent] = f"the folder '{path.parent.resolve().name}'"
    downloaded = _download(snapshots) if snapshots else {}
    found: dict[str, list[Path]] = {}
    for folder, source in folders.items():
        beside = [path for path in folder.iterdir() if LICENSE_FILE.fullmatch(path.name) and path.is_file()]
        by_name = {path.name: path for path in sorted(beside) + downloaded.get(source, [])}
        found.setdefault(source, []).extend(by_name.values())
    return found


def _download(commits: dict[str, str]) -> dict[str, list[Path]]:
    """Downloads a licence. A failure is only a warning, since cached weights export with no hub."""
    import httpx2
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    found: dict[str, list[Path]] = {repository: [] for repository in commits}
    try:
        for repository, commit in commits.items():
            for name in NAMES_ON_THE_HUB:
                with suppress(RemoteEntryNotFoundError):
                    found[repository].append(Path(hf_hub_download(repository, name, revision=commit)))
    except (httpx2.HTTPError, OSError, LocalEntryNotFoundError) as error:
        print(
            f"warning: the licence of {repository} cannot be downloaded ({first_line(error)}). "
            f"{NAME} has those that are cached, and names the pages of the others",
            file=sys.stderr,
        )
    return found
