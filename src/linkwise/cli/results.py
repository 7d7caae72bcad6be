"""What `linkwise fit` and `linkwise predict` work out, and the three ways to print it."""

import json
import sys
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from linkwise.cli.wording import in_options
from linkwise.data.exports import json_value, to_csv, to_json
from linkwise.data.tables import Table
from linkwise.present.document import Block, Note
from linkwise.present.text import as_lines, as_text

_LINES_A_WRITE = 10_000


@dataclass
class Results:
    """`blocks` are for people. `facts` and `tables` are for programs."""

    blocks: list[Block] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, table: Table, *blocks: Block) -> None:
        self.tables[name] = table
        self.blocks += blocks

    def print(self, layout: str) -> None:
        notes = [in_options(note) for note in self.notes]
        if layout == "text":
            lines = as_lines([*self.blocks, *map(Note, notes)])
            while batch := list(islice(lines, _LINES_A_WRITE)):
                print("\n".join(batch))
        elif layout == "json":
            parts = {name: _nested(value) for name, value in _strict(self.facts).items()}
            parts |= {name: to_json(table, "  ") for name, table in self.tables.items()} | {"notes": _nested(notes)}
            print("{", ",\n".join(f"  {json.dumps(name)}: {part}" for name, part in parts.items()), "}", sep="\n")
        else:
            sys.stdout.write(to_csv(_stacked(self.tables)))
            for note in notes:
                print(as_text([Note(note)]), file=sys.stderr)


def plain(table: Any) -> Table:
    """A fit to a file gives polars tables."""
    columns: Table = table.to_dict(as_series=False)
    return columns


def joined(tables: list[Table]) -> Table:
    """One under another, with empty cells where a table lacks a column."""
    whole: Table = {name: [] for table in tables for name in table}
    for table in tables:
        for name, values in whole.items():
            values.extend(table.get(name, [None] * _length(table)))
    return whole


def _stacked(tables: dict[str, Table]) -> Table:
    if len(tables) == 1:
        return next(iter(tables.values()))
    return joined([{"table": [name] * _length(table), **table} for name, table in tables.items()])


def _length(table: Table) -> int:
    return len(next(iter(table.values())))


def _nested(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False).replace("\n", "\n  ")


def _strict(facts: dict[str, Any]) -> dict[str, Any]:
    """With nan and infinities spelt as they are in the tables."""
    return {name: _strict(value) if isinstance(value, dict) else json_value(value) for name, value in facts.items()}
