"""The keys that open the gateway: those of --api-key, and the named ones of a file that may change."""

import hashlib
import hmac
import logging
import re
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

LOG = logging.getLogger("indextts.gateway.keys")
Role = Literal["speak", "voices", "admin"]  # Each may do all that those before it may.
NAME = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$"  # A name goes into logs and metrics as it is.
UNNAMED = "api-key"
RELOAD_SECONDS = 1
Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]


class BadKeys(ValueError):
    """The file of keys cannot be used. The message quotes no value, as one may be a key itself."""


@dataclass(frozen=True)
class Key:
    """What a caller may do. A key that has no `owner` keeps its voices among the shared ones."""

    name: str
    role: Role = "admin"
    owner: str = ""
    max_concurrent: int | None = None
    digest: str = ""
    lists_token: str = ""  # This opens Open WebUI's lists, and no more.


ANYONE = Key("")  # This is the caller of a gateway that has no keys.


class Entry(BaseModel):
    """One table of the file."""

    model_config = ConfigDict(extra="forbid", strict=True)  # A misspelt limit would look like one that holds.

    sha256: Annotated[list[Sha256], BeforeValidator(lambda given: [given] if type(given) is str else given)]
    role: Role = "speak"
    owner: str = Field("", pattern=NAME)
    max_concurrent: int | None = Field(None, ge=1)


class Keys:
    """Finds a caller's key. Keys are looked up by their digests, so the time taken reveals nothing of one."""

    def __init__(self, api_keys: Sequence[str], file: Path | None = None) -> None:
        self.are_needed = bool(api_keys or file)
        self.are_several = bool(file) or len(set(api_keys)) > 1
        unnamed = [_unnamed(secret, number) for number, secret in enumerate(dict.fromkeys(api_keys), 1)]
        self._unnamed = {key.digest: key for key in unnamed}
        self._file, self._read_at, self._complaint = file, time.monotonic(), ""
        self._text = read_file(file) if file else ""
        self._named = parse(self._text, file) if file else {}

    def find(self, digest: str) -> Key | None:
        return self._current().get(digest) if self.are_needed else ANYONE

    def find_by_token(self, token: str) -> Key | None:
        offered = token.encode(errors="replace")
        keys = self._current().values()
        return next((key for key in keys if hmac.compare_digest(offered, key.lists_token.encode())), None)

    def _current(self) -> dict[str, Key]:
        if self._file and time.monotonic() - self._read_at > RELOAD_SECONDS:
            self._read_at = time.monotonic()
            self._reload(self._file)
        return self._unnamed | self._named

    def _reload(self, file: Path) -> None:
        """Compares the content, as Kubernetes swaps a Secret's file by a link."""
        try:
            if (text := read_file(file)) != self._text:
                self._named, self._text = parse(text, file), text
                LOG.info("the keys were read again, and there are %d", len(self._named))
            self._complaint = ""
        except BadKeys as error:
            if str(error) != self._complaint:
                LOG.error("error: %s; the keys stay as they were", error)
            self._complaint = str(error)


def digest_of(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def read_file(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise BadKeys(f"the keys in {file} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadKeys(f"the keys in {file} must be in UTF-8") from None


def parse(text: str, file: Path) -> dict[str, Key]:
    """Returns the file's keys by their digests."""
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadKeys(f"the keys in {file} are not TOML: {error}") from None
    keys: dict[str, Key] = {}
    for name, table in tables.items():
        if not re.fullmatch(NAME, name) or name.startswith(UNNAMED):
            rule = f"1 to 64 ASCII letters, digits and _.@-, and not start with {UNNAMED}"
            raise BadKeys(f"in {file}, the name {name!r} must be {rule}")
        try:
            entry = Entry.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadKeys(
                f"in {file}, {'.'.join(map(str, [name, *first['loc'][:1]]))}: {first['msg']}"
            ) from None
        for digest in map(str.lower, entry.sha256):
            if digest == digest_of(b""):  # It would let in every caller who sends none.
                raise BadKeys(f"in {file}, {name} has the hash of an empty key")
            if digest in keys:
                raise BadKeys(f"in {file}, {keys[digest].name} and {name} have the same key")
            token = digest_of(f"open-webui {digest}".encode())[:32]
            keys[digest] = Key(name, entry.role, entry.owner or name, entry.max_concurrent, digest, token)
    return keys


def _unnamed(secret: str, number: int) -> Key:
    # A person may have chosen it, so its token is derived slowly: a leaked URL is no quick way to try keys.
    token = hashlib.pbkdf2_hmac("sha256", secret.encode(), b"open-webui", 100_000, 16).hex()
    name = UNNAMED if number == 1 else f"{UNNAMED}-{number}"
    return Key(name, digest=digest_of(secret.encode()), lists_token=token)
