"""The work of `linkwise predict`."""

from collections.abc import Sequence
from typing import Any

from linkwise.api.fit import Fit
from linkwise.cli.analysis import describe, own_columns
from linkwise.cli.results import Results, plain
from linkwise.cli.values import combinations, read_at
from linkwise.errors import OptionError
from linkwise.inference.defaults import default_method
from linkwise.present import numbers
from linkwise.present.document import grid
from linkwise.present.results import intervals_caption, limit_headings
from linkwise.present.summary import fit_notes


def predictions(
    fit: Fit, at: Sequence[str], new: str | None, interval: str, layout: str, options: dict[str, Any]
) -> Results:
    model, level = fit._model, options.pop("level")
    rows = combinations(read_at(at, model)) if at else new
    if at:
        _require_all(fit, rows or {})
    table, caption, method = (_observations if interval == "prediction" else _means)(fit, rows, level, options)
    results = Results(
        facts=describe(fit) | {"interval": interval, "level": level, "method": method}, notes=fit_notes(model)
    )
    # A million rows take time and memory, so lay them out in only the way that was asked for.
    if layout == "text":
        columns = table.to_dict()
        verbatim = own_columns(columns, model.spec.columns)
        results.blocks.append(grid(caption, columns, limit_headings(level), verbatim=verbatim))
    else:
        results.add("predictions", plain(table))
    return results


def _require_all(fit: Fit, given: Any) -> None:
    design = fit._model.frame
    for name in design.spec.columns_of([*fit._model.predictors, *design.spec.offset_nodes]):
        if name not in given:
            raise OptionError(f"The model needs a value of '{name}' too. Add --at {name}=VALUE.")


def _means(fit: Fit, rows: Any, level: float, options: dict[str, Any]) -> tuple[Any, str, str]:
    if options.pop("trials", None) is not None:
        raise OptionError("--trials is for a new observation. Add --interval prediction.")
    method = options.get(
        "method", "wald" if options.get("unconditional") else default_method(fit._model, "means")
    ).lower()
    table = fit.predict(rows, level=level, **options)
    subject = "Linear predictor" if options["scale"] == "link" else "Mean"
    return (
        table,
        f"{subject}, with {'simultaneous ' * options['simultaneous']}{intervals_caption(level, method)}",
        method,
    )


def _observations(fit: Fit, rows: Any, level: float, options: dict[str, Any]) -> tuple[Any, str, str]:
    if options.pop("scale") == "link" or options.pop("simultaneous"):
        raise OptionError(
            "--scale link and --simultaneous are for the mean. Leave them out, or use --interval confidence."
        )
    del options["replicates"], options["seed"]
    method = options.setdefault("method", "predictive").lower()
    table = fit.predict_interval(rows, level=level, **options)
    return table, f"New observations, with {numbers.percent(level)} prediction intervals ({method})", method
