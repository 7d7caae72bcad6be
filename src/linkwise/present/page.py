"""Lays blocks out as HTML. The templates escape everything that they are given."""

from collections.abc import Sequence
from functools import cache
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from linkwise.errors import printable
from linkwise.present.document import Block, Grid, Note


def as_html(blocks: Sequence[Block]) -> str:
    """A fragment for a notebook."""
    return render("fragment.html", blocks=blocks)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("linkwise.present"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.tests.update(grid=lambda block: isinstance(block, Grid), note=lambda block: isinstance(block, Note))
    return environment
