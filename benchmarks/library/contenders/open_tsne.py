"""openTSNE, with its own schedule or with one about as short as ours."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from openTSNE import TSNE


def tsne(X: Any, setting: str, **_: Any) -> Callable[[], Any]:
    method, *short = setting.split()
    options: dict[str, Any] = {"negative_gradient_method": method, "n_jobs": os.cpu_count()}
    if short:
        options |= {"early_exaggeration_iter": 60, "n_iter": 300, "final_momentum": 0.9}
    return lambda: np.array(TSNE(random_state=0, **options).fit(X))
