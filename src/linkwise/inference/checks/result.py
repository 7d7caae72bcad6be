"""What check() returns."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkwise.data.frame import Library
from linkwise.data.tables import Table, to_native
from linkwise.errors import printable
from linkwise.results.base import Finding


@dataclass(frozen=True, repr=False)
class Checks:
    """Prints in plain words. `table` has a row for each check, and `checks["p_value"]` is one of its columns."""

    findings: tuple[Finding, ...]
    _library: Library

    @property
    def problems(self) -> list[str]:
        """The names of the checks that failed."""
        return [one.check for one in self.findings if one.problem]

    @property
    def columns(self) -> Table:
        return {
            "check": [one.check for one in self.findings],
            "statistic": np.array([one.statistic for one in self.findings]),
            "p_value": np.array([one.p_value for one in self.findings]),
            "verdict": ["problem" if one.problem else "ok" for one in self.findings],
            "finding": [one.finding for one in self.findings],
            "advice": [one.advice for one in self.findings],
        }

    @property
    def table(self) -> Any:
        """In the library that the data came in."""
        return to_native(self.columns, self._library)

    def __getitem__(self, column: str) -> Any:
        return self.table[column]

    def __len__(self) -> int:
        return len(self.findings)

    def __repr__(self) -> str:
        width = max(len(printable(one.check)) for one in self.findings)
        lines = []
        for one in self.findings:
            p_value = (
                "" if math.isnan(one.p_value) else "p < 0.001" if one.p_value < 0.001 else f"p = {one.p_value:.3f}"
            )
            start = f"{printable(one.check):<{width}}  {'PROBLEM' if one.problem else 'ok':<7}  {p_value:<9}  "
            text = printable(f"{one.finding} {one.advice}".strip())
            lines.append(textwrap.fill(text, len(start) + 70, initial_indent=start, subsequent_indent=" " * len(start)))
        return "\n".join(lines)
