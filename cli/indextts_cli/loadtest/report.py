"""Shows the rounds of a load test as a table, as JSON and as a plot."""

import math
from collections.abc import Callable, Sequence

from .rounds import Round

COLUMNS: dict[str, Callable[[Round], float]] = {
    "arrivals_per_second": lambda heard: heard.rate,
    "listeners": lambda heard: len(heard.listeners),
    "first_audio_ms": lambda heard: 1000 * heard.first_audio(50),
    "first_audio_p95_ms": lambda heard: 1000 * heard.first_audio(95),
    "ran_dry": lambda heard: heard.ran_dry,
    "longest_stall_ms": lambda heard: 1000 * heard.longest_stall,
    "not_served": lambda heard: heard.unserved,
    "most_at_once": lambda heard: heard.most_at_once,
}
HEADINGS = (
    "arrivals/s",
    "listeners",
    "1st audio ms",
    "p95 ms",
    "ran dry",
    "longest stall ms",
    "not served",
    "at once",
)
WIDTH, PANEL_HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 210, 60, 30, 40, 40
BLUE, ORANGE, GREY = "#0b6e99", "#c25400", "#777"


def heading() -> str:
    return "  ".join(HEADINGS)


def row(heard: Round) -> str:
    rate, *others = figures(heard).values()
    cells = [f"{rate:g}", *("-" if value is None else f"{value:.0f}" for value in others)]
    return "  ".join(cell.rjust(len(title)) for cell, title in zip(cells, HEADINGS, strict=True))


def figures(heard: Round) -> dict[str, float | None]:
    values = {name: figure(heard) for name, figure in COLUMNS.items()}
    return {name: round(value, 3) if math.isfinite(value) else None for name, value in values.items()}


def plot(rounds: Sequence[Round]) -> str:
    """Returns an SVG with a panel for first audio and one for the listeners, both by the rate of arrivals."""
    panels = {
        "First audio, ms": {"first_audio_ms": "median", "first_audio_p95_ms": "95th percentile"},
        "Listeners": {"most_at_once": "at once", "ran_dry": "ran dry", "not_served": "not served"},
    }
    rows = [figures(each) for each in sorted(rounds, key=lambda each: each.rate)]
    drawn = "".join(
        f'<g transform="translate(0 {number * PANEL_HEIGHT})">{_panel(title, lines, rows)}</g>'
        for number, (title, lines) in enumerate(panels.items())
    )
    size = f'viewBox="0 0 {WIDTH} {2 * PANEL_HEIGHT}" font-family="sans-serif" font-size="12"'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{background}{drawn}</svg>\n'


def _panel(title: str, lines: dict[str, str], rows: list[dict[str, float | None]]) -> str:
    """The rates are evenly spaced, as a search doubles them."""
    most = max([1, *(each[name] or 0 for each in rows for name in lines)])
    floor, right = PANEL_HEIGHT - BOTTOM, WIDTH - RIGHT
    places = [LEFT + (right - LEFT) * (number + 0.5) / len(rows) for number in range(len(rows))]
    parts = [_text(LEFT, 22, title, "start", "#000"), _text(right, floor + 32, "arrivals a second", "end")]
    for share in (0, 0.5, 1):
        y = floor - (floor - TOP) * share
        parts += [
            f'<path d="M{LEFT} {y}H{right}" stroke="#ddd"/>',
            _text(LEFT - 6, y + 4, f"{share * most:.0f}", "end"),
        ]
    parts += [
        _text(x, floor + 16, f"{each['arrivals_per_second']:g}") for x, each in zip(places, rows, strict=True)
    ]
    for number, ((name, label), colour) in enumerate(zip(lines.items(), (BLUE, ORANGE, GREY), strict=False)):
        values = zip(places, (each[name] for each in rows), strict=True)
        points = [(x, floor - (floor - TOP) * value / most) for x, value in values if value is not None]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in points]
        parts.append(_text(right - 110 * (len(lines) - 1 - number), 22, label, "end", colour))
    return "".join(parts)


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = GREY) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
