"""The pages for people: feedback for each student, and a report on the class.

Each page is one file with no script and no outside request. The templates escape everything but
the checks' own HTML, which has escaped what students wrote.
"""

import re
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import jinja2

from course_lib.checks import Assignment, ExerciseResult, render_html
from course_lib.grading.gradebook import Filled
from course_lib.grading.results import Record, Results, points, write_whole
from course_lib.grading.similarity import near_copies

BINS = 10
TOP_MISTAKES = 4

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(points=points, feedback=render_html)


@dataclass
class ExerciseSummary:
    """How a class did on one exercise."""

    name: str
    points: float
    share: float  # of the points, on average
    passed: int
    mistakes: list[tuple[str, int]]  # the commonest, with how many students made each


def in_name_order(results: Results) -> list[Record]:
    return sorted(results.records.values(), key=lambda r: (r.student.casefold(), r.key))


def _concerns(results: Results, conditions: tuple) -> dict[str, list[str]]:
    """Why a person should look, for each student where one should."""
    found = {}
    for record in in_name_order(results):
        reasons = [*filter(None, [record.problem]), *record.attention]
        if earlier := results.earlier_scores.get(record.key):
            reasons.append(f"marked again: the score was {', then '.join(map(points, earlier))}")
        if record.conditions != conditions:
            reasons.append("marked in an earlier run, with another seed, time limit or checks")
        if reasons:
            found[record.key] = reasons
    return found


def write_pages(
    results: Results, assignment: Assignment, conditions: tuple, gradebook: Filled | None
) -> int:
    """Write ``report.html`` and ``feedback/``. Return how many students need a person."""
    pages = _page_names(results)
    (results.folder / "feedback").mkdir(exist_ok=True)
    feedback = _TEMPLATES.get_template("feedback.html")
    for key, record in results.records.items():
        page = feedback.render(record=record, assignment=assignment)
        (results.folder / "feedback" / pages[key]).write_bytes(page.encode(errors="replace"))

    records = in_name_order(results)
    scored = [record for record in records if record.score is not None]
    scores = [record.score or 0 for record in scored]
    bins = Counter(min(int(BINS * score / assignment.points), BINS - 1) for score in scores)
    reasons = _concerns(results, conditions)
    copies = near_copies({record.key: record.fingerprints for record in records}, assignment)
    flagged = len(reasons.keys() | {key for group in copies for key in group.keys})
    report = _TEMPLATES.get_template("report.html").render(
        assignment=assignment,
        seed=conditions[0],
        seconds=conditions[2],
        records=records,
        by_key=results.records,
        pages=pages,
        scores=scores,
        median=statistics.median(scores) if scores else None,
        mean=statistics.fmean(scores) if scores else None,
        bins=[bins[index] for index in range(BINS)],
        exercises=[_summarize(e.name, e.points, scored) for e in assignment.exercises],
        concerns=reasons,
        copies=copies,
        flagged=flagged,
        gradebook=gradebook,
    )
    write_whole(results.folder / "report.html", report.encode(errors="replace"))
    return flagged


def _page_names(results: Results) -> dict[str, str]:
    """A file name for each student that is safe, unique on any system, and stays as runs add."""
    names: dict[str, str] = {}
    taken = {"con", "prn", "aux", "nul"}  # Windows reserves these
    for key, record in results.records.items():
        name = stem = re.sub(r"[^\w.-]+", "_", record.student).strip(".-")[:60] or "student"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        names[key] = f"{name}.html"
    return names


def _summarize(name: str, worth: float, records: list[Record]) -> ExerciseSummary:
    results = [result for record in records for result in record.exercises if result.name == name]
    share = sum(result.score or 0 for result in results) / worth / max(len(results), 1)
    mistakes = Counter(mistake for result in results for mistake in _mistakes(result))
    passed = sum(result.passed for result in results)
    return ExerciseSummary(name, worth, share, passed, mistakes.most_common(TOP_MISTAKES))


def _mistakes(result: ExerciseResult) -> list[str]:
    if result.blamed:
        return [f"Calls `{result.blamed[0]}`, which is wrong."]
    if result.status == "failed":
        failed = [f"Fails to {prop.title}." for prop in result.properties if not prop.passed]
        return list(result.mistakes.values()) or failed[:1]
    labels = {"not_started": "Not started.", "missing": "Not found.", "refused": "Used a library."}
    return [labels[result.status]] if result.status in labels else []
