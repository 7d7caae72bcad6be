"""The four commands. Each loads what it needs when it runs, so that --help is instant and `fit` never loads a plot."""

from pathlib import Path
from typing import Any

import click

from linkwise import __version__
from linkwise.cli import options as shared
from linkwise.errors import OptionError, printable
lazy from linkwise.cli.analysis import Analysis
lazy from linkwise.cli.fitting import fit_model
lazy from linkwise.cli.prediction import predictions
lazy from linkwise.cli.values import read_at
lazy from linkwise.data.folders import expanded
lazy from linkwise.present.files import PAGES, PICTURES, picture, writable, write
lazy from linkwise.present.plots.canvas import offscreen

_INTERVALS = "profile, rstar, integrated, wald, delta or bootstrap"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="linkwise %(version)s")
def linkwise() -> None:
    """Regression with honest uncertainty, from a CSV, TSV, xlsx or Parquet file and an R formula.

    The formula picks the model: s(x) makes it a GAM, (1 | group) a mixed model, and otherwise it is a GLM.

    \b
      linkwise fit launches.csv "cbind(damage, 6 - damage) ~ temp" --family binomial
    """


@linkwise.command()
@shared.inputs
@shared.model
@shared.method(f"For intervals and tests: {_INTERVALS}; lr or score.  [default: the best that is valid]")
@shared.level
@shared.exponentiate
@click.option("--estimate", multiple=True, metavar="EXPRESSION", help="Such as '-Intercept / temp'. May be repeated.")
@click.option("--test", multiple=True, metavar="HYPOTHESIS", help="Such as 'temp = -0.33'. May be repeated.")
@click.option("--joint", is_flag=True, help="Test all the hypotheses together.")
@click.option(
    "--alternative", type=shared.one_of("two-sided", "less", "greater"), default="two-sided", help="Of a test."
)
@click.option(
    "--anova",
    type=shared.one_of("1", "2", "3"),
    is_flag=False,
    flag_value="2",
    help="Tests by term, of type 2 unless told.",
)
@click.option("--means", multiple=True, metavar="COLUMN", help="Adjusted means for each level.")
@click.option("--contrasts", multiple=True, metavar="COLUMN", help="Compare each pair of levels.")
@click.option("--slopes", multiple=True, metavar="COLUMN", help="The average change in the mean for each unit.")
@shared.at("Values of a predictor, for those three.")
@click.option("--check", is_flag=True, help="Check the model against the data.")
@shared.replicates
@shared.seed
@shared.layout
def fit(data: str, formula: str, layout: str, **options: Any) -> None:
    """Fit a model, and print its summary and intervals."""
    fitted = fit_model(data, formula, options)
    Analysis(fitted, **options).results().print(layout)


@linkwise.command()
@shared.inputs
@shared.at("Such as temp=30,70 or temp=30:80:5. Every combination is predicted.")
@click.option("--new", metavar="FILE", help="A file of new rows. With neither this nor --at, the rows of DATA.")
@click.option(
    "--interval",
    type=shared.one_of("confidence", "prediction"),
    default="confidence",
    help="For the mean (default), or for a new observation.",
)
@shared.method(f"For the mean: {_INTERVALS}. For an observation: predictive (default), plugin or envelope.")
@shared.level
@shared.band
@shared.trials
@shared.model
@shared.replicates
@shared.seed
@shared.layout
def predict(
    data: str,
    formula: str,
    at: tuple[str, ...],
    new: str | None,
    interval: str,
    layout: str,
    **options: Any,
) -> None:
    """Predict the mean or a new observation, with an interval."""
    if at and new:
        raise OptionError("Give --at or --new, not both.")
    fitted = fit_model(data, formula, options)
    predictions(fitted, at, new, interval, layout, _given(options)).print(layout)


@linkwise.command()
@shared.inputs
@click.argument("variable", required=False)
@shared.output("plot.png", "A PNG, PDF or SVG file, by its ending.")
@click.option("--by", metavar="COLUMN", help="A curve for each level.")
@shared.at("Where to hold another predictor, or the range of VARIABLE, such as temp=30,85.")
@click.option("--prediction", is_flag=True, help="Add the band for a new observation.")
@click.option("--interval", type=shared.one_of("confidence", "prediction"), hidden=True)
@shared.trials
@click.option("--no-data", is_flag=True, help="Leave out the data.")
@shared.method(f"For the band: {_INTERVALS}.  [default: by the model]")
@shared.level
@shared.band
@shared.model
def plot(data: str, formula: str, variable: str | None, output: str, at: tuple[str, ...], **options: Any) -> None:
    """Draw the effect of VARIABLE, with its band and the data."""
    target = writable(output, PICTURES, expanded(Path(data)))
    fitted = fit_model(data, formula, options)
    options["prediction"] |= options.pop("interval") == "prediction"
    options["data"] = not options.pop("no_data")
    ax = fitted.plot(variable, ax=offscreen(), at=read_at(at, fitted._model), **_given(options))
    content, lacks_letters = picture(ax, target.suffix[1:].lower())
    write(target, content)
    if lacks_letters:
        click.echo("Note: the font lacks some letters of the labels. An SVG file would show them.", err=True)
    print(f"Wrote {printable(output)}")


@linkwise.command()
@shared.inputs
@shared.output("report.html", "The HTML page to write.")
@click.option("--title", help="The page's heading.")
@shared.method(f"For the coefficients' intervals: {_INTERVALS}.  [default: the best that is valid]")
@shared.level
@shared.seed
@shared.model
def report(data: str, formula: str, output: str, **options: Any) -> None:
    """Write one self-contained HTML page about the model."""
    writable(output, PAGES, expanded(Path(data)))
    fitted = fit_model(data, formula, options)
    fitted.report(output, **_given(options))
    print(f"Wrote {printable(output)}")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
