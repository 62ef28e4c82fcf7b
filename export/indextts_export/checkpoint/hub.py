"""Downloads files into the Hugging Face hub cache, carrying on where an earlier run stopped.

`hf_hub_download` discards a partial file when its process ends, which hurts at 3 GB. So the bytes are
fetched here, to the place where it looks for them, and it is left to do the cache's bookkeeping.
"""

import hashlib
import re
import time
from pathlib import Path

import httpx2
from filelock import FileLock
from huggingface_hub import (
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

ATTEMPTS = 4  # A download is given up after this many consecutive attempts that bring no new bytes.
METADATA_SECONDS = 30


class DownloadError(ExportError):
    """Reports a failed download with advice. `reason` holds the report without the advice."""

    def __init__(self, repository: str, name: str, cause: Exception) -> None:
        source = f"{constants.ENDPOINT} ({_describe(cause)})"
        self.reason = f"{name} of {repository} cannot be downloaded from {source}"
        advice = (
            "Run again to resume, set HF_ENDPOINT to a mirror, or give the files with --checkpoint DIR.\n"
            "`make demo` tries the server with no download."
        )
        # A mirror may refuse a gated file without saying why.
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403):
            verdict = "It is gated." if isinstance(cause, GatedRepoError) else "It may be gated."
            advice = (
                f"{verdict} Accept its licence at https://huggingface.co/{repository}, "
                "and run again with HF_TOKEN set to an access token of that account.\n"
                "Or give the files with --checkpoint DIR. `make demo` tries the server with no download."
            )
        super().__init__(f"{self.reason}.\n{advice}")


def cached(repository: str, name: str, cache: Path | None = None) -> Path | None:
    found = try_to_load_from_cache(repository, name, cache_dir=cache)
    return Path(found) if isinstance(found, str) else None


class Downloader:
    """Fetches files from the hub. Once the hub has failed to answer, it prefers the cache."""

    def __init__(self) -> None:
        self._unreachable = False

    def fetch(self, repository: str, name: str) -> Path:
        """Returns the hub's current file, or the cached one if the hub does not answer."""
        if self._unreachable and (path := cached(repository, name)):
            return path
        url = hf_hub_url(repository, name)
        try:
            metadata = get_hf_file_metadata(url, timeout=METADATA_SECONDS)
        except (httpx2.HTTPError, OSError) as error:
            self._unreachable = True
            if path := cached(repository, name):
                return path
            raise DownloadError(repository, name, error) from error
        if not _is_from_a_hub(metadata):
            raise DownloadError(repository, name, OSError("the answer is not a hub's"))
        try:
            if not isinstance(try_to_load_from_cache(repository, name, revision=metadata.commit_hash), str):
                _download_blob(repository, name, metadata)
            return Path(hf_hub_download(repository, name))
        except (httpx2.HTTPError, OSError) as error:
            raise DownloadError(repository, name, error) from error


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
    folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"), "blobs")
    folder.mkdir(parents=True, exist_ok=True)
    blob = folder / metadata.etag
    partial = folder / f"{metadata.etag}.partial"
    locks = Path(constants.HF_HUB_CACHE, ".locks", folder.parent.name)
    with FileLock(locks / f"{metadata.etag}.lock"):
        if blob.exists():
            return
        partial.touch()
        url = hf_hub_url(repository, name, revision=metadata.commit_hash)
        with tqdm(
            desc=name, total=metadata.size, initial=partial.stat().st_size, unit="B", unit_scale=True
        ) as bar:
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
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True
    ) as response:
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
