"""The report, read as HTML and opened in a browser."""

import base64
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import linkwise as lw

LIVE = "<img src=x onerror=alert(1)>{{ 7*7 }} $^$"
LONG = "a_level_with_a_very_long_name_that_has_nowhere_to_break_at_all_on_a_phone"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.text = path, [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.headings = re.findall("<h2>(.*)</h2>", path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += f" {' '.join(text.split())}" if text.strip() else ""

    @property
    def pictures(self):
        return [attributes for tag, attributes in self.tags if tag == "img"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    x, herd = rng.normal(size=60), np.arange(60) % 6
    size = x + rng.normal(size=6)[herd] + rng.normal(size=60)
    return {"x": x, "g": [LIVE, LONG, "0 base"] * 20, "y": rng.poisson(np.exp(1 + x / 2)), "herd": herd, "size": size}


@pytest.fixture(scope="module")
def fit(data):
    return lw.glm("y ~ x + g", data, "poisson")


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return Page(fit.report(tmp_path_factory.mktemp("report") / "report.html", title=LIVE, level=0.9))


def test_it_has_every_part(fit, page):
    assert page.headings == ["Model", "Coefficients", "Tests by term", "Effects", "Checks", "Methods"]
    cells = re.search(r" x (\S+) (\S+) (\S+) ", page.text[page.text.index("(Intercept)") :]).groups()
    row = fit.confint("x", level=0.9)
    assert list(map(float, cells)) == pytest.approx(
        [row[name][0] for name in ("estimate", "conf_low", "conf_high")], abs=1e-4
    )
    assert f"x {fit.anova()['statistic'][0]:.3f} 1 " in page.text
    assert fit.check()["finding"][0] in page.text
    assert "(Poisson family, log link) to 60 observations" in page.text and "90% profile-likelihood" in page.text


def test_it_needs_nothing_else_and_runs_nothing(page):
    assert LIVE in page.text and not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert all(attributes["href"].startswith("#") for tag, attributes in page.tags if tag == "a")
    assert len(page.pictures) == 6
    for picture in page.pictures:
        kind, content = picture["src"].split(",")
        assert kind == "data:image/svg+xml;base64" and set(picture) == {"alt", "src"}
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")


def test_gams_and_mixed_models_add_their_sections(data, tmp_path):
    additive = Page(lw.gam("size ~ s(x, k = 4)", data).report(tmp_path / "gam.html"))
    assert "Smooths" in additive.headings and "smoothness chosen by REML" in additive.text
    mixed = Page(lw.glmm("size ~ x + (1 | herd)", data).report(tmp_path / "glmm.html"))
    assert "Groups" in mixed.headings and "sd(Intercept | herd)" in mixed.text
    assert "restricted maximum likelihood" in mixed.text


def test_a_part_that_is_not_valid_says_why(tmp_path):
    page = Page(lw.glm("y ~ 1", {"y": [3]}, "poisson").report(tmp_path / "report.html"))
    assert "Not available. The model fits every row exactly" in page.text


def test_a_path_that_will_not_do_is_explained(fit, tmp_path):
    for path, words in ((tmp_path, "is a folder"), (tmp_path / "no" / "report.html", "no folder")):
        with pytest.raises(lw.OptionError, match=words):
            fit.report(path)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_on_a_phone_every_picture_loads_and_nothing_overflows(page, tmp_path):
    frame = tmp_path / "phone.html"
    frame.write_text(
        f'<iframe src="{page.path.as_uri()}" style="border: 0; width: 360px" onload="const d = this.contentDocument, '
        "root = d.documentElement; document.title = `${root.scrollWidth - root.clientWidth} over, "
        '${[...d.images].filter(image => image.naturalWidth).length} loaded`"></iframe>'
    )
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "allow-file-access-from-files", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *(f"--{flag}" for flag in flags), "--dump-dom", frame.as_uri()]
    assert (
        "<title>0 over, 6 loaded</title>" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )
