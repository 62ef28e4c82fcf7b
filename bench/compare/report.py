"""Writes the benchmark's figures as a table, as JSON and as a chart."""

import json
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

STAGES = ("talker", "s2mel", "vocoder")
WHOLE = "whole, s"


class Report:
    """Every run's value of each figure, and the `setup` on which they were measured."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.figures: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)  # By row, then contender.

    def add(self, row: str, contender: str, value: float) -> None:
        print(f"  {contender}: {row}: {value:.4g}", flush=True)
        self.figures[row].setdefault(contender, []).append(value)

    def median(self, row: str, contender: str) -> float:
        return median(self.figures[row][contender])

    def write(self, stem: Path) -> None:
        content = json.dumps({**self.setup, "figures": self.figures}, indent=2)
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".json").write_text(content + "\n", encoding="utf-8")
        print("", *(f"{key}: {value}" for key, value in self.setup.items()), "", self._table(), "", sep="\n")
        print(f"Wrote {stem}.json")
        if WHOLE in self.figures and find_spec("matplotlib"):
            self._draw(stem.with_suffix(".svg"))
            print(f"Wrote {stem}.svg")

    def _table(self) -> str:
        names = list(dict.fromkeys(name for values in self.figures.values() for name in values))
        rows = [["Median (range)", *names], ["---", *["--:"] * len(names)]]
        rows += [[row, *(_cell(values.get(name)) for name in names)] for row, values in self.figures.items()]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _draw(self, path: Path) -> None:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        names = list(self.figures[WHOLE])
        figure = Figure(figsize=(8, 1.2 + 0.45 * len(names)), layout="constrained")
        axes = figure.subplots()
        starts = [0.0] * len(names)
        wholes = [self.median(WHOLE, name) for name in names]
        labels = [f"{whole:.3g} s" for whole in wholes]
        axes.bar_label(axes.barh(names, wholes, color="0.8"), labels, padding=4)
        for stage in STAGES:
            widths = [median(self.figures[f"{stage}, s"].get(name, [0.0])) for name in names]
            axes.barh(names, widths, left=starts, label=stage)
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
        axes.set(xlabel="Seconds for 5 s of speech", title=self.setup["hardware"])
        axes.spines[["top", "right"]].set_visible(False)
        axes.invert_yaxis()
        axes.legend(frameon=False, loc="lower right")
        with rc_context({"svg.fonttype": "none"}):
            figure.savefig(path, metadata={"Date": None})


def _cell(values: list[float] | None) -> str:
    if not values:
        return ""
    if len(values) == 1:
        return f"{values[0]:.3g}"
    return f"{median(values):.3g} ({min(values):.3g} to {max(values):.3g})"
