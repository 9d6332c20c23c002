"""Write a Gradescope autograder zip.

Upload it under "Configure Autograder". It holds the hidden checks, so keep it from students.
"""

import argparse
from pathlib import Path

from course_lib.cli._grading import add_assignment, add_time_limit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_assignment(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME-gradescope.zip")
    add_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    from course_lib.checks import load_assignment
    from course_lib.grading.gradescope import autograder_zip
    from course_lib.grading.results import write_keeping

    assignment = load_assignment(arguments.assignment)
    name = f"{assignment.name}-gradescope.zip"
    out = arguments.out or Path(name)
    out = out / name if out.is_dir() else out
    out.parent.mkdir(parents=True, exist_ok=True)
    kept = write_keeping(out, autograder_zip(assignment, arguments.time_limit))
    print(f"Wrote {out}. Set the assignment's autograder points to {assignment.points:g}.")
    if kept:
        print(f"The one that was there is now {kept}.")
    return 0
