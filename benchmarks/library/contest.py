"""Run the contenders on one case, in turns, and score their answers."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.environments import PEERS, ROOT, environment
from benchmarks.library import data
from benchmarks.library.contenders import Contender, gpu_peers, peers
from benchmarks.library.jobs import JOBS, Case
from benchmarks.library.kernels import with_our_kernels
from benchmarks.library.tasks import TASKS, Inputs

PACKAGES = {
    "library": ["scikit-learn", "pyamg", "faiss-cpu", "openTSNE", "torch==2.13.0"],
    "metric-learn": ["metric-learn", "scikit-learn==1.5.*"],
}
OURS = Contender("ours")


def python_for(library: str, device: str) -> Path:
    """Our own Python for us and for the GPU, where torch must match the driver."""
    if library == "ours" or device == "gpu":
        return Path(sys.executable)
    name = "metric-learn" if library == "metric_learning" else "library"
    return environment(PEERS / name, PACKAGES[name])


def contest(case: Case, device: str, fashion_folder: str, ours_only: bool) -> dict[str, Any]:
    """Our run first, then each rival's. On a GPU the rivals are ourselves on NumPy, and torch.

    Each run is printed as it ends, so a slow rival that is interrupted loses nothing before it.
    """
    job = JOBS[case.job]
    task = TASKS[job.task]
    X, y = data.load(case.data, case.n, job.d, fashion_folder)
    print(f"{case.job}: {case.data}, {case.n:,} x {X.shape[1]:,}, {case.dtype}", flush=True)
    k = 10 if case.data == "digits" and job.task.startswith(("pca", "kmeans")) else job.k
    inputs = task.prepare(X.astype(case.dtype), y, k)
    if device == "gpu":
        rivals = [(OURS, "cpu"), *((peer, "gpu") for peer in gpu_peers(job.task))]
    else:
        rivals = [(peer, "cpu") for peer in peers(job.task, len(X), X.shape[1])]
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "inputs.pickle").open("wb") as file:
            pickle.dump(inputs, file, protocol=5)
        entries = [(OURS, device), *([] if ours_only else rivals)]
        runs = [_run(folder, job.task, inputs, *entry) for entry in entries]
    return {**case._asdict(), "d": X.shape[1], "runs": runs}


def _run(folder: str, task: str, inputs: Inputs, who: Contender, device: str) -> dict[str, Any]:
    worker = ["-W", "ignore", "-m", "benchmarks.library.worker", folder, task, *who, device]
    command = [python_for(who.library, device), *worker]
    subprocess.run(command, cwd=ROOT, env=with_our_kernels(), check=True)
    seconds, megabytes, kernels, answer = pickle.loads(Path(folder, "run.pickle").read_bytes())
    run = {
        "who": str(who),
        "device": device,
        "kernels": " and ".join(kernels),
        "seconds": float(f"{seconds:.4g}"),
        "megabytes": round(megabytes),
        "score": float(f"{TASKS[task].score(inputs, answer):.9g}"),
    }
    line = "  {who:<38}{device:<4}{seconds:>10.4g} s{megabytes:>7} MB   {0} {score:.7g}"
    print(line.format(TASKS[task].measure, **run), flush=True)
    return run
