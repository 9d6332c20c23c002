"""Rewrite the tables and the chart of docs/benchmark.md from the recorded results.

python -m benchmarks.library.publish
"""

import json
import re
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.environments import ROOT
from benchmarks.library.contenders import is_hurried
from benchmarks.library.jobs import GPU_TARGETS, JOBS
from benchmarks.library.verdict import judge
from course_lib import plots

PAGE = ROOT / "docs/benchmark.md"
RESULTS = ROOT / "benchmarks/results"

WIDE_COLUMNS = "Digits:, A tenth:, float64:, Text:, Noise:"

Result = dict[str, Any]


def table(header: str, rows: list[list[str]]) -> str:
    """A Markdown table. A column whose name ends in a colon holds numbers."""
    names = header.split(", ")
    lines = [[name.rstrip(":") for name in names], ["--:" if ":" in n else "---" for n in names]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines + rows)


def duration(run: dict[str, Any]) -> str:
    seconds = float(f"{run['seconds']:.2g}")
    return f"{seconds:g} s" if seconds >= 1 else f"{1000 * seconds:g} ms"


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def speed_up(result: Result) -> str:
    """Bold where we lose, in time or in quality."""
    verdict = judge(result)
    text = times(verdict.speed_up) + {"equal": "", "better": " ↑", "worse": " ↓"}[verdict.quality]
    return f"**{text}**" if verdict.speed_up < 1 or verdict.quality == "worse" else text


def headlines(results: list[Result]) -> list[Result]:
    found = [result for result in results if result["suite"] == "headline"]
    return sorted(found, key=lambda result: (list(JOBS).index(result["job"]), result["n"]))


def shape(result: Result) -> str:
    return "{n:,} × {d:,}".format(**result)


def headline_table(results: list[Result]) -> str:
    rows = []
    for result in headlines(results):
        ours, peer, *_ = judge(result)
        target = f"{JOBS[result['job']].target:g}×"
        memory = f"{ours['megabytes']:,} / {peer['megabytes']:,}"
        timings = [duration(ours), peer["who"], duration(peer), speed_up(result), target, memory]
        rows.append([result["job"], shape(result), *timings])
    return table("Job, Size, Ours:, Peer, Its time:, Speed-up:, Target:, MB (ours / its):", rows)


def by_column(results: list[Result], job: str) -> dict[str, Result]:
    """A job's results, by how each differs from the headline case, which is "full"."""

    def column(result: Result) -> str:
        if result["data"] != JOBS[job].data:
            return result["data"]
        if result["suite"] == "headline":
            return "full"
        return "float64" if result["dtype"] == "float64" else "tenth"

    return {column(result): result for result in results if result["job"] == job}


def wide_cells(found: dict[str, Result]) -> list[str]:
    names = ("digits", "tenth", "float64", "text", "noise")
    return [speed_up(found[name]) if name in found else "" for name in names]


def wide_table(results: list[Result]) -> str:
    rows = []
    for job in JOBS:
        found, growth = by_column(results, job), ""
        if {"tenth", "full"} <= found.keys():
            full, tenth = (found[name]["runs"][0]["seconds"] for name in ("full", "tenth"))
            growth = times(full / tenth)
        if any(cells := wide_cells(found)):
            rows.append([job, *cells, growth])
    return table(f"Job, {WIDE_COLUMNS}, Our time from n/10 to n:", rows)


def unhurried_table(results: list[Result]) -> str:
    """The jobs that have hurried peers, against the others alone."""
    rows = []
    for job in JOBS:
        found = by_column(results, job)
        if any(is_hurried(run["who"]) for run in found["full"]["runs"]):
            found = {
                name: {**case, "runs": [run for run in case["runs"] if not is_hurried(run["who"])]}
                for name, case in found.items()
            }
            rows.append([job, speed_up(found["full"]), *wide_cells(found)])
    return table(f"Job, Headline:, {WIDE_COLUMNS}", rows)


def gpu_table(results: list[Result]) -> str:
    rows = []
    for result in headlines(results):
        gpu, cpu, *torch = result["runs"]
        ratio = times(cpu["seconds"] / gpu["seconds"])
        target = GPU_TARGETS.get((result["job"], result["n"]), "")
        timings = [duration(gpu), duration(cpu), ratio, target, duration(torch[0]) if torch else ""]
        rows.append([result["job"], shape(result), *timings])
    return table("Job, Size, CuPy:, NumPy:, Speed-up:, Target:, torch on the GPU:", rows)


def machine(record: dict[str, Any]) -> str:
    found = record["machine"]
    gpu = f"{found['gpu']}, beside " if "gpu" in found else ""
    packages = ", ".join(f"{name} {version}" for name, version in found["packages"].items())
    return f"Measured on {gpu}{found['cores']} cores of {found['cpu']}, with {packages}."


def kernels(results: list[Result]) -> str:
    """Refuses to publish a contest in which some contender had other kernels than the rest."""
    names = {run["kernels"] for result in results for run in result["runs"]}
    if len(names) != 1 or " and " in min(names):
        raise ValueError(f"The contenders ran different OpenBLAS kernels: {sorted(names)}.")
    return f"Every copy of OpenBLAS ran its {min(names)} kernels."


def draw_chart(results: list[Result]) -> None:
    found = headlines(results)[::-1]
    names, ratios = [r["job"] for r in found], [judge(r).speed_up for r in found]
    plots.use_style()
    figure, ax = plt.subplots(figsize=(6.4, 5.6))
    colors = [plots.BLUE if ratio >= 1 else plots.RED for ratio in ratios]
    ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colors)
    targets = [JOBS[name].target for name in names]
    ax.plot(targets, names, "|", color=plots.INK, markersize=14, markeredgewidth=2, label="target")
    ax.axvline(1, color=plots.INK, linewidth=0.8)
    ax.set(xscale="log", xlabel="times as fast as the fastest peer of equal quality")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.secondary_yaxis("right").set_yticks(range(len(names)), map(times, ratios))
    ax.legend(loc="upper right")
    figure.savefig(PAGE.with_suffix(".png"), dpi=160)


def main() -> None:
    cpu, gpu = (json.loads((RESULTS / f"{name}.json").read_text()) for name in ("cpu", "gpu"))
    imports = [[f"`{line}`", duration({"seconds": s})] for line, s in cpu["imports"].items()]
    parts = {
        "headline": f"{headline_table(cpu['results'])}\n\n{machine(cpu)} {kernels(cpu['results'])}",
        "wide": wide_table(cpu["results"]),
        "unhurried": unhurried_table(cpu["results"]),
        "imports": table("A new Python that runs, Takes:", imports),
        "gpu": f"{gpu_table(gpu['results'])}\n\n{machine(gpu)}",
    }
    page = PAGE.read_text(encoding="utf-8")
    for name, text in parts.items():
        between = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        page = re.sub(between, f"\n{text}\n\n", page, count=1)
    PAGE.write_text(page, encoding="utf-8")
    draw_chart(cpu["results"])


if __name__ == "__main__":
    main()
