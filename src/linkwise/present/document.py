"""What summaries, reports and printed results are made of. `text.py` and `page.py` each lay out the same blocks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linkwise.data.tables import Table
from linkwise.present import numbers

_IN_UNITS_OF_ERROR = ("estimate", "std_error", "conf_low", "conf_high")
_HEADINGS = frozendict(
    {
        "term": "",
        "std_error": "Std. Error",
        "p_value": "p-value",
        "conf_low": "Lower",
        "conf_high": "Upper",
        "pred_low": "Lower",
        "pred_high": "Upper",
        "df": "df",
        "edf": "edf",
        "ref_df": "Ref. df",
        "df_resid": "Resid. df",
        "std_dev": "Std. Dev.",
        "aic": "AIC",
        "bic": "BIC",
    }
)


@dataclass(frozen=True)
class Cells:
    """One column of a grid."""

    heading: str
    cells: Sequence[str]
    is_text: bool = False


@dataclass(frozen=True)
class Grid:
    caption: str
    columns: Sequence[Cells]
    footnotes: Sequence[str] = ()
    folded: Collection[int] = frozenset()
    """The rows that a page shows only when asked."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def starred(self, table: Table) -> Grid:
        """With R's stars for the p-values of the table, if it has any."""
        if "p_value" not in table:
            return self
        stars = Cells("", [numbers.stars(p) for p in _floats(table["p_value"])], is_text=True)
        return replace(self, columns=[*self.columns, stars])


@dataclass(frozen=True)
class Lines:
    lines: Sequence[str]
    wraps: bool = False
    """Whether they are prose, which text may break to its width."""


@dataclass(frozen=True)
class Note:
    """Something that a reader must not miss."""

    text: str


type Block = Grid | Lines | Note


def grid(
    caption: str,
    table: Table,
    headings: Mapping[str, str] | None = None,
    footnotes: Sequence[str] = (),
    verbatim: Collection[str] = (),
    hidden: Collection[str] = (),
) -> Grid:
    """A result table, formatted. The columns `verbatim` are the user's own, and keep their names and digits.

    Estimates and limits get the decimals that their standard errors call for, even if those are `hidden`.
    """
    errors = _floats(table.get("std_error", [])) if "std_error" not in verbatim else []
    named = {**_HEADINGS, **(headings or {})}
    columns = []
    for name, column in table.items():
        if name in hidden:
            continue
        values = column.tolist() if isinstance(column, np.ndarray) else list(column)
        heading = name if name in verbatim else named.get(name, name[:1].upper() + name[1:].replace("_", " "))
        if not all(kind is not bool and issubclass(kind, int | float | None) for kind in set(map(type, values))):
            columns.append(Cells(heading, [_word(value) for value in values], is_text=True))
        elif name in verbatim:
            columns.append(Cells(heading, [numbers.number(value, 12) for value in _floats(values)]))
        else:
            columns.append(Cells(heading, _formatted(name, _floats(values), errors)))
    return Grid(caption, columns, footnotes)


def _floats(values: Any) -> list[float]:
    floats: list[float] = np.array(values, dtype=float).tolist()
    return floats


def _formatted(name: str, values: list[float], errors: list[float]) -> list[str]:
    if name.startswith("p_"):
        return [numbers.p_value(value) for value in values]
    if name == "statistic":
        return [numbers.fixed(value, 3) for value in values]
    return numbers.aligned(values, errors if name in _IN_UNITS_OF_ERROR else ())


def _word(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "NA" if value is None else str(value)
