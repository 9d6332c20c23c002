"""The ``course`` command. It parses arguments and prints; the work is done in the layers below.

Each public module of this package is one subcommand. Its docstring is the help text, and it
defines ``add_arguments(parser)`` and ``run(arguments) -> int``. It imports what does the work
inside ``run``, so that ``course --help`` is quick and needs no optional package.
"""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from course_lib.core.errors import CourseError

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    """The parser of ``course`` and all its subcommands."""
    parser = argparse.ArgumentParser(
        prog="course", description="Read the course, do its exercises and grade them."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):
            continue
        module = import_module(f"{__name__}.{found.name}")
        text = module.__doc__ or ""
        command = commands.add_parser(found.name, help=text.partition("\n")[0], description=text)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except (CourseError, OSError) as error:
        filename = getattr(error, "filename", None)
        cause = f"{filename}: {error.args[-1]}" if filename else error
        print(f"course: {cause}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        print("course: stopped", file=sys.stderr)
        return EXIT_INTERRUPTED
