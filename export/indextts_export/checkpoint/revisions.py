"""Says which revision of each hub repository is downloaded.

Following `main` would let a push upstream change a deployment's weights at its next start.
"""

import re
from collections.abc import Sequence

from ..errors import ExportError
from .files import BIGVGAN, CAMPPLUS, MASKGCT, MODELS, W2V_BERT

MAIN = "main"
WHISPER = "openai/whisper-base"
PINS = {
    MODELS["2.5"]: "c39ce5ba981572cb187443877ff559dfb246ce63",
    MODELS["2.0"]: "740dcaff396282ffb241903d150ac011cd4b1ede",
    W2V_BERT: "da985ba0987f70aaeb84a80f2851cfac8c697a7b",
    CAMPPLUS: "e4b6ede7ce16997aff4ae69fbca1f0175e2afede",
    BIGVGAN: "633ff708ed5b74903e86ff1298cf4a98e921c513",
    MASKGCT: "265c6cef07625665d0c28d2faafb1415562379dc",
    WHISPER: "e37978b90ca9030d5170a5c07aadb050351a65bb",
}


class Revisions:
    """Reads the values of `--revision`. `own` is the repository of the model that is being exported."""

    def __init__(self, values: Sequence[str] = (), own: str = "") -> None:
        known = sorted({*PINS, own} - {""})
        self._chosen = dict.fromkeys(known, MAIN) if MAIN in values else {}
        for value in values:
            if value == MAIN:
                continue
            repository, _, revision = value.rpartition("=")
            if not revision or (repository and repository not in known):
                raise ExportError(
                    f"--revision {value} must be main, a revision of the model, or OWNER/NAME=REVISION "
                    f"for one of {', '.join(known)}"
                )
            self._chosen[repository or own] = revision

    def of(self, repository: str) -> str:
        return self._chosen.get(repository) or PINS.get(repository, MAIN)

    def is_chosen(self, repository: str) -> bool:
        return repository in self._chosen

    def may_move(self, repository: str) -> bool:
        """Says whether the hub must be asked even if the files are cached.

        A repository with no pin stays at the `main` of its first download, unless the user asks for `main`.
        """
        return self.is_chosen(repository) and not re.fullmatch("[0-9a-f]{40}", self.of(repository))
