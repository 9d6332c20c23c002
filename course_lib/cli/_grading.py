"""What `check`, `grade`, `gradescope` and `release` share."""

import argparse
from pathlib import Path

from course_lib.checks.assignment import CHECKS_FILE, HIDDEN_CHECKS_FILE, SOLUTION_FILE
from course_lib.checks.rules import GRADER_SECONDS


def add_assignment(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "assignment",
        type=whole_assignment,
        metavar="ASSIGNMENT",
        help="a name such as hw1_pca, or the folder of an assignment of your own",
    )


def whole_assignment(text: str) -> str:
    """One file of an assignment stands for its folder, or its hidden checks would be left out."""
    path = Path(text)
    is_part = path.name in (CHECKS_FILE, HIDDEN_CHECKS_FILE, SOLUTION_FILE) and path.is_file()
    return str(path.resolve().parent) if is_part else text


def add_time_limit(parser: argparse.ArgumentParser, *, remembered: bool = False) -> None:
    """With `remembered` the default is None, and the command looks up the last run's limit."""
    earlier = "that of DIR's last run, or " if remembered else ""
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        default=None if remembered else GRADER_SECONDS,
        metavar="SECONDS",
        help=f"CPU time for each exercise (default: {earlier}{GRADER_SECONDS:g})",
    )


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of seconds above 0 and up to 3600"
        )
    return float(text)
