"""Writes the table of the request's inputs into the files that cannot import it.

    python -m tools.generate_inputs

In each file it replaces the lines between the two markers, and leaves the rest alone.
"""

import re
from collections.abc import Callable, Mapping

from indextts_protocol.table import TABLE, Input
from testkit.paths import CHECKOUT

Table = Mapping[str, Input]
BEGIN = "Generated from the table of inputs by `python -m tools.generate_inputs`."
END = "End of the generated lines."
MARKED = re.compile(
    rf"""
    (?P<begin> {re.escape(BEGIN)} .* \n )
    (?: .* \n )*?
    (?P<end> .* {re.escape(END)} )
    """,
    re.VERBOSE,
)
PYTHON_TYPES = {
    "STRING": "str",
    "CLIP": "Clip",
    "BOOL": "bool",
    "INT32": "int",
    "INT64": "int",
    "FP32": "float",
}


def triton_config(table: Table) -> str:
    tensors = []
    for name, entry in table.items():
        data_type = "TYPE_STRING" if entry.datatype == "BYTES" else f"TYPE_{entry.datatype}"
        optional = "" if entry.required else ", optional: true"
        tensors.append(f'  {{ name: "{name}", data_type: {data_type}, dims: [{entry.length}]{optional} }}')
    return ",\n".join(tensors) + "\n"


def ensemble_config(table: Table) -> str:
    """An ensemble must repeat its step's tensors, and map each name to itself."""
    tts = (CHECKOUT / "model_repository/tts/config.pbtxt").read_text(encoding="utf-8")
    outputs = tts[tts.index("output [") :]
    names = {"input": list(table), "output": re.findall(r'name: "(\w+)"', outputs)}
    maps = "".join(
        f'    {side}_map {{ key: "{name}", value: "{name}" }}\n' for side in names for name in names[side]
    )
    step = f'  step {{\n    model_name: "tts"\n    model_version: -1\n{maps}  }}\n'
    return f"input [\n{triton_config(table)}]\n\n{outputs}\nensemble_scheduling {{\n{step}}}\n"


def typed_controls(table: Table) -> str:
    """Type checkers and editors need the client's keyword arguments spelt out."""
    lines = []
    for name, entry in table.items():
        if not entry.required:
            hint = PYTHON_TYPES[entry.kind]
            if entry.length > 1:
                hint = f"Sequence[{hint}]"
            if name == "glossary":  # The client also takes its terms as a dictionary.
                hint += " | Mapping[str, object]"
            lines.append(f"    {name}: {hint} | None\n")
    return "".join(lines)


def markdown_table(table: Table) -> str:
    rows = [["Input", "Type", "Default", "Range", "Meaning"], ["---"] * 5]
    for name, entry in table.items():
        datatype = entry.datatype if entry.length == 1 else f"{entry.datatype} `[{entry.length}]`"
        meaning = f"{entry.meaning}. `tts` ignores it" if entry.only_for_streams else entry.meaning
        rows.append([f"`{name}`", datatype, entry.describe_default(), entry.describe_range(), meaning])
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in rows) + "\n"


GENERATED: dict[str, Callable[[Table], str]] = {
    "model_repository/tts/config.pbtxt": triton_config,
    "model_repository/tts_ensemble/config.pbtxt": ensemble_config,
    "model_repository/tts_stream/config.pbtxt": triton_config,
    "client/indextts_client/controls.py": typed_controls,
    "docs/api/triton.md": markdown_table,
}


def regenerated(path: str, table: Table = TABLE) -> str:
    """Returns what the file should hold."""
    text = (CHECKOUT / path).read_text(encoding="utf-8")
    marked = MARKED.search(text)
    if not marked:
        raise ValueError(f"{path} has lost the markers around its generated lines")
    return text[: marked.end("begin")] + GENERATED[path](table) + text[marked.start("end") :]


def main() -> None:
    for path in GENERATED:
        text = regenerated(path)
        if text != (CHECKOUT / path).read_text(encoding="utf-8"):
            (CHECKOUT / path).write_text(text, encoding="utf-8")
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
