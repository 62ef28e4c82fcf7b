"""Times what word times add to the standard request, and what an idle aligner costs."""

import os
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from indextts_export.companions import aligner
from indextts_export.graphs.target import Target

from ..standard import Workload
from .contenders import TritonServer
from .report import Report


def time_word_times(report: Report, root: Path, target: Target, standard: Workload, runs: int) -> None:
    """Times a copy of the repository that has the aligner. Other figures need the original without it."""
    copy = root.with_name(f"{root.name}-aligner")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(root, copy, copy_function=os.link)
    aligner.export(aligner.locate(""), copy, target)
    name = target.preset
    with closing(TritonServer(name, root)) as without, closing(TritonServer(name, copy)) as with_aligner:
        for server in (without, with_aligner):
            server.time(replace(standard, codes=2))  # This has the voice encoded.
        for _ in range(runs):
            plain, unasked = without.time(standard), with_aligner.time(standard)
            asked = with_aligner.time(replace(standard, word_timestamps=True))
            report.add("the aligner, s", name, asked.stages["aligner"])
            report.add("with word times, times the time", name, asked.seconds / unasked.seconds)
            report.add("with an idle aligner, times the time", name, unasked.seconds / plain.seconds)
