"""Readies a repository for its device, and refuses one whose engines compute the wrong thing there.

`serve` runs this in a process of its own, which has the GPU to itself and leaves nothing on it.
"""

import sys
import zlib
from contextlib import suppress
from pathlib import Path

from ..engines.self_check import largest_error, load_reference_cases, what_to_try
from ..errors import SetupError
from ..repository.parts import Part, open_parts
from ..settings import Settings

CHECKED = "checked-on.txt"


def check_engines(part: Part) -> None:
    """Checks each graph at the first start on a device. Opening a TensorRT graph also builds its plan."""
    device = part.device
    record = part.root / CHECKED
    # The record outlives a new export to the same place, and other limits give TensorRT another plan.
    limits = zlib.crc32(repr([part.spec(name).limits for name in part.manifest.graphs]).encode())
    line = f"{part.manifest.origin} {limits:08x} {device.name}"
    if record.exists() and line in record.read_text(encoding="utf-8").splitlines():
        return
    print(f"First start on {device.name}: checking each graph of {part.manifest.title}", flush=True)
    for name, spec in part.manifest.graphs.items():
        engine = part.load(name)
        cases = load_reference_cases(part.root / spec.path, spec)
        for replay in {False, engine.replays}:
            error = largest_error(device, engine, spec, cases, replay)
            if not error <= spec.tolerance:
                raise SetupError(
                    f"graph '{name}' gives wrong results on {device.name}: it is {error:.1e} from "
                    f"the outputs stored at export, and may be {spec.tolerance:.1e}. "
                    f"{what_to_try(part.manifest.engine, part.manifest.precision)} "
                    "`make gpu-check` writes a report to attach to a bug."
                )
    # A read-only repository cannot keep the record, so it is checked at every start.
    with suppress(OSError), record.open("a", encoding="utf-8") as file:
        print(line, file=file)


def main() -> None:
    try:
        for part in open_parts(Path(sys.argv[1]), Settings.from_environment()):
            check_engines(part)
            print(f"Loading {part.manifest.title} in {part.manifest.precision} on {part.device.name}")
            if part.is_indextts:
                print(f"The decoder's cache has room for {part.memory_plan.slots} segments at once")
    except SetupError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
