"""Time course_lib beside its peers, which this installs on first use. Linux only."""

import argparse
import json
import os
import platform
import subprocess
import sys
import timeit
from pathlib import Path
from typing import Any

from benchmarks.environments import ROOT, versions
from benchmarks.library.contest import contest, python_for
from benchmarks.library.jobs import JOBS, SUITES, Case, cases
from benchmarks.library.verdict import judge
from course_lib import to_device

DEBIAN_FASHION = "/usr/share/datasets/fashion-mnist"


def parse_arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.library", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"all by default: {', '.join(JOBS)}")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--quick", action="store_true", help="only the digits: no download needed")
    parser.add_argument("--n", type=int, help="run the headline cases at this size")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--ours-only", action="store_true", help="skip the peers")
    parser.add_argument("--fashion", default=DEBIAN_FASHION, metavar="FOLDER")
    parser.add_argument("--out", type=Path, help="a JSON file; these cases replace theirs in it")
    arguments = parser.parse_args(words)
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    return arguments


def describe_machine(device: str) -> dict[str, Any]:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    machine: dict[str, Any] = {"cpu": cpu.strip("\t :"), "cores": len(os.sched_getaffinity(0))}
    packages = {"Python": platform.python_version(), **versions(sys.executable, ["numpy", "scipy"])}
    if device == "gpu":
        cupy = sys.modules["cupy"]
        machine["gpu"] = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        packages |= {"CuPy": cupy.__version__, **versions(sys.executable, ["torch"])}
    else:
        names = ["scikit-learn", "pyamg", "faiss-cpu", "openTSNE", "torch"]
        packages |= versions(python_for("scikit_learn", device), names)
        packages |= versions(python_for("metric_learning", device), ["metric-learn"])
    return {**machine, "packages": packages}


def import_times() -> dict[str, float]:
    def seconds(statement: str) -> float:
        command = [sys.executable, "-c", statement]
        runs = timeit.repeat(
            lambda: subprocess.run(command, cwd=ROOT, check=True), number=1, repeat=3
        )
        return round(min(runs), 3)

    statements = [
        "import course_lib.reduction",
        "from course_lib import PCA",
        "from sklearn.decomposition import PCA",
    ]
    return {statement: seconds(statement) for statement in statements}


def main() -> None:
    arguments = parse_arguments()
    device, out = arguments.device, arguments.out
    to_device([0.0], device)  # Fails at once if the GPU is missing.
    record = json.loads(out.read_text()) if out and out.exists() else {"results": []}
    if out:
        record |= {"machine": describe_machine(device), "imports": import_times()}
    for case in cases(
        arguments.jobs or list(JOBS), ["small"] if arguments.quick else arguments.suite
    ):
        if arguments.n and case.suite == "headline":
            case = case._replace(n=arguments.n)
        result = contest(case, device, arguments.fashion, arguments.ours_only)
        if not arguments.ours_only:
            verdict = judge(result)
            print(f"  => {verdict.speed_up:.2f}x, quality {verdict.quality}", flush=True)
        others = [r for r in record["results"] if Case(*(r[f] for f in Case._fields)) != case]
        record["results"] = [*others, result]
        if out:
            out.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
