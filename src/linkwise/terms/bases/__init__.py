"""The bases and penalties of smooths, on arrays alone. They span, penalise and scale as mgcv's do.

    sample = Sample.of(x)                               # or Sample.merged([Sample.of(chunk), ...])
    raw = learn(Spec("s(x)", bs="cr", k=10), sample)
    summary = raw.basis.summary(sample.points, sample.counts)   # or raw.basis.summary(chunk) + ...
    smooth = finish(raw, summary, select=False)
    columns, penalties = smooth.basis.matrix(x), smooth.penalties

- x holds finite floats, shaped (rows,) for one covariate and (rows, covariates) for more.
- `Spec(label, bs, k, m, knots, fixed)` holds the user's arguments; `fixed` is fx. `BASES` names the bases.
- `learn_tensor(specs, samples)` is te(), with a Spec and a Sample for each margin (a margin of several covariates
  is d=); with `centred=[True, ...]` it is ti(). Its x holds the margins' columns side by side, and its summary
  needs those rows, not the samples.
- `finish` scales the penalties, absorbs the sum-to-zero constraint and adds select's penalty, last. With by=, take
  the summary over all the rows, without the by variable: every level of a factor shares the one finished smooth,
  and a numeric by that varies takes `centre=False`.
- A `Smooth` has `basis`, `penalties` (each with `matrix` and `rank`) and `null_dimension`. A `Basis` has `size`,
  `matrix(x)`, `summary(x, counts)` and, in one covariate, the exact `derivative(x, order)`. All can be pickled.
- Origin never matters, and nor do units, except as in mgcv for `tp` and `ts` of several covariates: there the
  logarithmic kernel and the choice among more than 2,000 points depend on them.
"""

from linkwise.terms.bases.base import Basis, CovariateSummary, Penalty, Smooth, Spec, Summary
from linkwise.terms.bases.constraints import finish
from linkwise.terms.bases.registry import BASES, learn
from linkwise.terms.bases.tensor import learn_tensor

__all__ = [
    "BASES",
    "Basis",
    "CovariateSummary",
    "Penalty",
    "Smooth",
    "Spec",
    "Summary",
    "finish",
    "learn",
    "learn_tensor",
]
