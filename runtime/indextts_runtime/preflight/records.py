"""Keeps the verdicts of the first-start check, so that neither a pass nor a failure is repeated."""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ..engines.build_files import engine_code_digest, failed_forms
from ..repository.parts import Part
from ..settings import MEBIBYTE

CHECKED = "checked-on.txt"
# The free memory differs a little at each start. Only a change of this much in a cap repeats the check.
CAP_STEP = 256 * MEBIBYTE
AMPLE_STEPS = 32  # No model's work comes near a cap of so many steps.


def conditions(part: Part) -> str:
    """Names all that a verdict on this part depends on, apart from the export itself."""
    plan, graphs = part.memory_plan, part.manifest.graphs
    facts = [
        engine_code_digest(),
        getattr(part.device, "fuses", False),
        [part.spec(name).limits for name in graphs],
        [min(cap // CAP_STEP, AMPLE_STEPS) for cap in plan.working_bytes.values()],
        [path.name for spec in graphs.values() for path in failed_forms(part.root / spec.path)],
    ]
    return f"{zlib.crc32(repr(facts).encode()):08x} {part.device.name}"


def has_passed(part: Part) -> bool:
    record = part.root / CHECKED
    return record.exists() and _pass_line(part) in record.read_text(encoding="utf-8").splitlines()


def record_pass(part: Part) -> None:
    # A read-only repository cannot keep the record, so it is checked at every start.
    with suppress(OSError), (part.root / CHECKED).open("a", encoding="utf-8") as file:
        print(_pass_line(part), file=file)


def _pass_line(part: Part) -> str:
    return f"{part.manifest.fingerprint} {conditions(part)}"


@dataclass(frozen=True)
class Failure:
    """Says why the export with this fingerprint could not be made or served."""

    fingerprint: str
    conditions: str  # It is empty if the failure came before the check.
    reason: str
    engine_code: int


class Failures:
    """The failures of one repository. Their file lies beside it, as a failed export leaves no repository."""

    def __init__(self, repository: Path) -> None:
        repository = repository.resolve()
        self.path = repository.with_name(f"{repository.name}.failures.json")

    def of(self, fingerprint: str) -> list[Failure]:
        return [failure for failure in self._read() if failure.fingerprint == fingerprint]

    def add(self, fingerprint: str, conditions: str, reason: str) -> None:
        self._write([*self._read(), Failure(fingerprint, conditions, reason, engine_code_digest())])

    def forget(self, fingerprint: str) -> None:
        if self.of(fingerprint):
            self._write([failure for failure in self._read() if failure.fingerprint != fingerprint])

    def _read(self) -> list[Failure]:
        """Leaves out the failures of an earlier release's engines. A damaged file only costs another try."""
        try:
            failures = [Failure(**entry) for entry in json.loads(self.path.read_bytes())]
        except (OSError, ValueError, TypeError):
            return []
        return [failure for failure in failures if failure.engine_code == engine_code_digest()]

    def _write(self, failures: list[Failure]) -> None:
        with suppress(OSError):
            if failures:
                self.path.write_text(json.dumps(list(map(asdict, failures)), indent=2), encoding="utf-8")
            else:
                self.path.unlink()
