"""Parses a markdown table into the cells that were typed.

markdown-it's own rule gives every row the header's width. That drops some cells, and adds so many that its
time grows with the square of the text.
"""

from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_block.table import escapedSplit, getLine

from ...errors import InvalidInput

MAX_CELLS = 20_000


def typed_cells(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """This is a block rule of markdown-it. With `silent`, it only tells whether a table starts here."""
    is_table = table(state, line, end_line, True)
    if silent or not is_table:
        return is_table
    parent, state.parentType = state.parentType, "table"
    end = line + 2
    while end < end_line and not _ends_table(state, end, end_line):
        end += 1
    state.parentType, state.line = parent, end
    rows = {row: _cells(getLine(state, row)) for row in [line, *range(line + 2, end)]}
    if len(rows) * len(rows[line]) > MAX_CELLS:
        size = f"{len(rows):,} rows of {len(rows[line]):,}"
        raise InvalidInput("text", f"may have tables of at most {MAX_CELLS:,} cells; one has {size}")
    for row, cells in rows.items():
        for cell in cells:
            state.push("cell", "", 0).map = [row, row + 1]
            token = state.push("inline", "", 0)
            token.content, token.children = cell.strip(), []
        state.push("row_end", "", 0)
    return True


def _ends_table(state: StateBlock, line: int, end_line: int) -> bool:
    if state.isEmpty(line) or state.sCount[line] < state.blkIndent:
        return True
    return any(starts(state, line, end_line, True) for starts in state.md.block.ruler.getRules("blockquote"))


def _cells(row: str) -> list[str]:
    return escapedSplit(row.strip().removeprefix("|").removesuffix("|"))
