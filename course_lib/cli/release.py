"""Generate the students' notebooks from the solutions.

In a checkout of the course, this regenerates exercises/ from solutions/. Given the folder of an
assignment of your own, it writes what students get into FOLDER/release/. It checks each solution
first, and never overwrites a notebook that has been edited.
"""

import argparse
from pathlib import Path

from course_lib.cli._grading import whole_assignment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=whole_assignment,
        default=".",
        metavar="FOLDER",
        help="a checkout, or a folder that holds solution.py and its checks (default: here)",
    )
    parser.add_argument("--only", metavar="NAME", help="release one assignment of a checkout")


def run(arguments: argparse.Namespace) -> int:
    from course_lib.grading.release import find_releases, write_release

    for release in find_releases(Path(arguments.folder), arguments.only):
        changed = write_release(release)
        for path in changed:
            print(f"wrote {path}")
        if not changed:
            print(f"{release.notebook_path} is up to date")
    return 0
