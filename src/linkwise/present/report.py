"""The report: one page that needs nothing else, with its pictures inside it."""

import base64
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from linkwise.present.document import Block
from linkwise.present.files import picture
from linkwise.present.page import render
from linkwise.present.plots import canvas

_SIZE = (4.4, 3.6)
"""Small, so that the labels can still be read when a picture is as wide as a phone."""


class Picture(NamedTuple):
    description: str
    svg: str
    """In base 64. As the source of an image, an SVG can neither run nor fetch anything."""


class Verdict(NamedTuple):
    check: str
    is_problem: bool
    finding: str
    advice: str


class Section(NamedTuple):
    heading: str
    blocks: Sequence[Block]
    pictures: Sequence[Picture] = ()
    verdicts: Sequence[Verdict] = ()


def page(title: str, sections: Sequence[Section], version: str) -> str:
    return render("report.html", title=str(title), sections=sections, version=version)


def drawn(description: str, draw: Callable[[Axes], object]) -> Picture:
    draw(ax := canvas.offscreen(_SIZE))
    return Picture(description, base64.b64encode(picture(ax, "svg")[0]).decode())
