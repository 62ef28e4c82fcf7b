"""Downloads files into the Hugging Face hub cache, carrying on where an earlier run stopped.

`hf_hub_download` discards a partial file when its process ends, which hurts at 3 GB. So the bytes are
fetched here, to the place where it looks for them, and it is left to do the cache's bookkeeping.
"""

import hashlib
import re
import time
from collections.abc import Callable, Collection
from pathlib import Path

import httpx2
from filelock import FileLock
from huggingface_hub import (
    HfApi,
    HfFileMetadata,
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status
from tqdm import tqdm

from ..errors import ExportError
from .revisions import MAIN, Revisions

HubFile = tuple[str, str]  # This is a repository, and a name in it.
ATTEMPTS = 4  # A download is given up after this many consecutive attempts that bring no new bytes.
METADATA_SECONDS = 30


class DownloadError(ExportError):
    """Reports a failed download with advice. `reason` holds the report without the advice."""

    def __init__(self, repository: str, name: str, cause: Exception, revision: str = MAIN) -> None:
        source = f"{constants.ENDPOINT} ({_describe(cause)})"
        self.reason = f"{name} of {repository} cannot be downloaded from {source}"
        advice = (
            "Run again to resume, set HF_ENDPOINT to a mirror, or give the files with --checkpoint DIR.\n"
            "`make demo` tries the server with no download."
        )
        status = cause.response.status_code if isinstance(cause, HfHubHTTPError) else None
        # A repository's owner can delete a commit, and a mirror may hold only the newest.
        if status == 404 and revision != MAIN:
            self.reason += f" at revision {revision}"
            advice = (
                "Take the newest revisions with --revision main (REVISION=main for make and compose), name "
                f"another with --revision {repository}=REVISION, or give the files with --checkpoint DIR.\n"
                "`make demo` tries the server with no download."
            )
        # A mirror may refuse a gated file without saying why.
        if status in (401, 403):
            verdict = "It is gated." if isinstance(cause, GatedRepoError) else "It may be gated."
            advice = (
                f"{verdict} Accept its licence at https://huggingface.co/{repository}, "
                "and run again with HF_TOKEN set to an access token of that account.\n"
                "Or give the files with --checkpoint DIR. `make demo` tries the server with no download."
            )
        super().__init__(f"{self.reason}.\n{advice}")


def cached(repository: str, name: str, revision: str = MAIN, cache: Path | None = None) -> Path | None:
    found = try_to_load_from_cache(repository, name, cache_dir=cache, revision=revision)
    return Path(found) if isinstance(found, str) else None


class Downloader:
    """Fetches files from the hub. Once the hub has failed to answer, it prefers the cache.

    Before the first byte is fetched, `check` is given the size of all the files, and the bytes to be written.
    """

    def __init__(
        self, revisions: Revisions | None = None, check: Callable[[int, dict[Path, int]], None] | None = None
    ) -> None:
        self._revisions = revisions or Revisions()
        self._check = check
        self._unreachable = False

    def fetch(self, repository: str, name: str) -> Path:
        return self.fetch_all([(repository, name)])[repository, name]

    def fetch_all(self, files: Collection[HubFile]) -> dict[HubFile, Path]:
        """Returns the path of each file. Those of one repository all come from one revision."""
        paths: dict[HubFile, Path] = {}
        remote: dict[HubFile, HfFileMetadata] = {}
        for repository in dict.fromkeys(repository for repository, _ in files):
            names = [name for owner, name in files if owner == repository]
            local, described = self._find(repository, names)
            paths |= local
            remote |= described
        missing = sum(_missing_bytes(repository, metadata) for (repository, _), metadata in remote.items())
        if missing and self._check:
            sizes = [path.stat().st_size for path in paths.values()] + [x.size or 0 for x in remote.values()]
            self._check(sum(sizes), {Path(constants.HF_HUB_CACHE): missing})
        return paths | {file: self._download(*file, metadata) for file, metadata in remote.items()}

    def list_files(self, repository: str) -> list[str]:
        """Names a repository's files. If the hub does not answer, they are those that are cached."""
        revision = self._revisions.of(repository)
        try:
            return HfApi().list_repo_files(repository, revision=revision)
        except (httpx2.HTTPError, OSError) as error:
            self._unreachable = True
            if names := _cached_names(repository, revision):
                return names
            raise DownloadError(repository, "the list of files", error, revision) from error

    def _find(
        self, repository: str, names: list[str]
    ) -> tuple[dict[HubFile, Path], dict[HubFile, HfFileMetadata]]:
        """Returns the cached files if they will do, and otherwise what the hub says of each."""
        revision = self._revisions.of(repository)
        local = _all_cached(repository, names, revision)
        if local and (self._unreachable or not self._revisions.may_move(repository)):
            return local, {}
        try:
            return {}, {(repository, name): self._ask(repository, name, revision) for name in names}
        except DownloadError as error:
            self._unreachable = True
            if local:
                return local, {}
            if self._revisions.is_chosen(repository) or not (local := _all_cached(repository, names, MAIN)):
                raise
            print(f"{error.reason}; using the revision that is cached")
            return local, {}

    def _ask(self, repository: str, name: str, revision: str) -> HfFileMetadata:
        url = hf_hub_url(repository, name, revision=revision)
        try:
            metadata = get_hf_file_metadata(url, timeout=METADATA_SECONDS)
        except (httpx2.HTTPError, OSError) as error:
            raise DownloadError(repository, name, error, revision) from error
        if not _is_from_a_hub(metadata):
            raise DownloadError(repository, name, OSError("the answer is not a hub's"))
        return metadata

    def _download(self, repository: str, name: str, metadata: HfFileMetadata) -> Path:
        try:
            if not cached(repository, name, str(metadata.commit_hash)):
                _download_blob(repository, name, metadata)
            return Path(hf_hub_download(repository, name, revision=self._revisions.of(repository)))
        except (httpx2.HTTPError, OSError) as error:
            raise DownloadError(repository, name, error) from error


def _all_cached(repository: str, names: list[str], revision: str) -> dict[HubFile, Path]:
    """Returns all of these files, or none."""
    paths = {(repository, name): path for name in names if (path := cached(repository, name, revision))}
    return paths if len(paths) == len(names) else {}


def _cached_names(repository: str, revision: str) -> list[str]:
    folder = _blob_folder(repository).parent
    branch = folder / "refs" / revision
    snapshot = folder / "snapshots" / (branch.read_text(encoding="utf-8") if branch.is_file() else revision)
    return [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]


def _blob_folder(repository: str) -> Path:
    return Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"), "blobs")


def _missing_bytes(repository: str, metadata: HfFileMetadata) -> int:
    """Counts the bytes still to download. The cache may hold a part, or the file of another revision."""
    blobs = (_blob_folder(repository) / f"{metadata.etag}{suffix}" for suffix in ("", ".partial"))
    return (metadata.size or 0) - max((blob.stat().st_size for blob in blobs if blob.exists()), default=0)


def _is_from_a_hub(metadata: HfFileMetadata) -> bool:
    if not metadata.commit_hash or metadata.size is None:
        return False
    return re.fullmatch(r"[\w-]+", metadata.etag or "") is not None  # The tag becomes a file's name.


def _describe(error: Exception) -> str:
    if isinstance(error, HfHubHTTPError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    return str(error).partition("\n")[0] or type(error).__name__


def _download_blob(repository: str, name: str, metadata: HfFileMetadata) -> None:
    assert metadata.etag and metadata.size is not None
    folder = _blob_folder(repository)
    folder.mkdir(parents=True, exist_ok=True)
    blob = folder / metadata.etag
    partial = folder / f"{metadata.etag}.partial"
    locks = Path(constants.HF_HUB_CACHE, ".locks", folder.parent.name)
    with FileLock(locks / f"{metadata.etag}.lock"):
        if blob.exists():
            return
        partial.touch()
        url = hf_hub_url(repository, name, revision=metadata.commit_hash)
        fetched = partial.stat().st_size
        with tqdm(desc=name, total=metadata.size, initial=fetched, unit="B", unit_scale=True) as bar:
            _complete(url, partial, metadata.size, bar)
        if partial.stat().st_size != metadata.size or not _matches(partial, metadata.etag):
            partial.unlink()
            raise OSError("the file arrived damaged")
        partial.rename(blob)


def _complete(url: str, partial: Path, size: int, bar: tqdm) -> None:
    """Appends to the partial file until it has this size, and tries again after a failure."""
    fruitless = 0
    while (start := partial.stat().st_size) < size:
        try:
            _append(url, partial, bar)
            problem: Exception = OSError("the server sent too little")
        except (httpx2.TransportError, HfHubHTTPError) as error:
            problem = error
        if partial.stat().st_size > start:
            fruitless = 0
            continue
        fruitless += 1
        if fruitless == ATTEMPTS:
            raise problem
        time.sleep(fruitless / 2)


def _append(url: str, partial: Path, bar: tqdm) -> None:
    """Requests the rest of the file. If the server ignores the range, it starts the file again."""
    headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
    if start := partial.stat().st_size:
        headers["Range"] = f"bytes={start}-"
    session, timeout = get_session(), constants.HF_HUB_DOWNLOAD_TIMEOUT
    with session.stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as response:
        hf_raise_for_status(response)
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        if start and not resumed:
            bar.reset()
        with partial.open("ab" if resumed else "wb") as file:
            for data in response.iter_bytes():
                file.write(data)
                bar.update(len(data))


def _matches(path: Path, etag: str) -> bool:
    """Checks a large file against its tag, which is its SHA-256. Other tags cannot be checked."""
    if not re.fullmatch("[0-9a-f]{64}", etag):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == etag
