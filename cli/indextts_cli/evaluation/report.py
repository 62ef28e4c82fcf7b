"""Shows the results: as a table, as JSON, and as one HTML file that holds its own audio and pictures."""

import base64
import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import image, mlab

from indextts_client import AudioFormat
from indextts_client.audio.writer import encode

from .cases import Case
from .scores import Score, summarise
from .takes import Take

# A row is left blank where its first figure could not be measured.
ROWS = [
    ("Error rate", "error_rate", "{error_rate:.1%} ({errors}/{words})"),
    ("Speaker similarity", "similarity", "{similarity:.3f}"),
    ("Nearest the voice given", "nearest", "{nearest:.0%}"),
    ("Longest silence", "longest_silence", "{longest_silence:.2f} s"),
    ("Lines that clip", "clipped", "{clipped}"),
    ("Clicks at joins", "join_clicks", "{join_clicks}/{joins}"),
    ("Clicks at the end", "end_clicks", "{end_clicks}"),
    ("Lines cut off at the limit", "cut_off", "{cut_off}"),
]
# These shape the spectrograms.
WINDOW = 512
MOST_COLUMNS = 600
DECIBELS = (-100, -30)


@dataclass(frozen=True)
class Column:
    """The takes of one setting, with their scores."""

    name: str
    takes: list[Take]
    scores: list[Score]


@dataclass(frozen=True)
class Report:
    """The results of an evaluation. `method` names the list, the models and the seed."""

    method: dict[str, str]
    cases: list[Case]
    columns: list[Column]

    def table(self) -> list[list[str]]:
        summaries = [summarise(column.scores) for column in self.columns]
        table = [["", *(column.name for column in self.columns)]]
        for label, key, form in ROWS:
            cells = ["-" if summary[key] is None else form.format(**summary) for summary in summaries]
            table.append([label, *cells])
        return table

    def text(self) -> str:
        table = self.table()
        first, *widths = (max(map(len, cells)) for cells in zip(*table, strict=True))
        return "\n".join(
            "   ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in table
        )

    def json(self) -> str:
        settings = {
            column.name: {
                "summary": summarise(column.scores),
                "lines": [
                    asdict(case) | asdict(score)
                    for case, score in zip(self.cases, column.scores, strict=True)
                ],
            }
            for column in self.columns
        }
        content = {"method": self.method, "settings": settings}
        return json.dumps(content, ensure_ascii=False, indent=2, default=str)

    def html(self, show: int) -> str:
        worst = sorted(range(len(self.cases)), key=lambda i: -sum(c.scores[i].faults for c in self.columns))
        source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
        return template.render(report=self, shown=worst[:show], sound=_sound, spectrogram=_spectrogram)


def _sound(take: Take) -> str:
    """Encodes the take without loss, because a lossy codec would smear the clicks."""
    return _data_url("audio/flac", encode(take.samples, take.rate, AudioFormat("flac")))


def _spectrogram(take: Take) -> str:
    samples = np.pad(take.samples, (0, max(0, 2 * WINDOW - len(take.samples))))
    hop = int(np.clip(len(samples) // MOST_COLUMNS, WINDOW // 4, WINDOW))
    power = np.asarray(mlab.specgram(samples, WINDOW, take.rate, noverlap=WINDOW - hop)[0])
    file = io.BytesIO()
    image.imsave(file, 10 * np.log10(power + 1e-20), *DECIBELS, cmap="magma", format="jpeg", origin="lower")
    return _data_url("image/jpeg", file.getvalue())


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
