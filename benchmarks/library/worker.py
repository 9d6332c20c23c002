"""Time one contender on one case, in a process that has imported no other.

    python -m benchmarks.library.worker FOLDER TASK LIBRARY SETTING DEVICE

It reads FOLDER/inputs.pickle, which the benchmark has just written, and writes FOLDER/run.pickle.
"""

import pickle
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.library.kernels import kernels_in_use

# A call is repeated until it has run this often and this long, or has used up its time.
MIN_RUNS, MIN_SECONDS, MAX_SECONDS = 3, 1.0, 8.0


def best_time(call: Callable[[], Any], wait: Callable[[], None]) -> tuple[float, Any]:
    times: list[float] = []
    while sum(times) < MAX_SECONDS and (len(times) < MIN_RUNS or sum(times) < MIN_SECONDS):
        start = time.perf_counter()
        answer = call()
        wait()
        times.append(time.perf_counter() - start)
    return min(times), answer


def placement(library: str, device: str) -> tuple[Callable[..., Any], ...]:
    """How this contender's arrays go to its device and come back, and how to wait for it."""
    if library == "pytorch":
        torch, on_gpu = import_module("torch"), device == "gpu"
        return (
            lambda a: torch.as_tensor(a, device="cuda" if on_gpu else "cpu"),
            lambda a: a.cpu().numpy(),
            torch.cuda.synchronize if on_gpu else lambda: None,
        )
    if device == "cpu":
        return lambda a: a, np.asarray, lambda: None
    cupy, sparse = import_module("cupy"), import_module("cupyx.scipy.sparse")
    return (
        lambda a: sparse.csr_matrix(a) if scipy.sparse.issparse(a) else cupy.asarray(a),
        cupy.asnumpy,
        cupy.cuda.runtime.deviceSynchronize,
    )


def peak_megabytes() -> float:
    """This process's own peak. ``ru_maxrss`` would start from its parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main(folder: str, task: str, library: str, setting: str, device: str) -> None:
    there, back, wait = placement(library, device)
    with Path(folder, "inputs.pickle").open("rb") as file:
        inputs = {name: a if name == "k" else there(a) for name, a in pickle.load(file).items()}
    prepare = getattr(import_module(f"benchmarks.library.contenders.{library}"), task)
    call = prepare(setting=setting, **inputs)
    if device == "gpu":
        call()  # The first call compiles the kernels.
        wait()
    seconds, answer = best_time(call, wait)
    run = seconds, peak_megabytes(), kernels_in_use(), back(answer)
    Path(folder, "run.pickle").write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    main(*sys.argv[1:])
