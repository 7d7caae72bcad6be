"""The numerical settings under which a fit's methods run."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from linkwise.linalg.threads import blas_for


def computing[Method: Callable[..., Any]](method: Method) -> Method:
    """An overflow or 0/0 is an answer (inf or nan) and not a mistake, and the threads are ours and not BLAS's."""

    @wraps(method)
    def run(fit: Any, /, *arguments: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"), blas_for(len(fit._model.params)):
            return method(fit, *arguments, **options)

    return cast(Method, run)
