"""Write the exercise and chapter notebooks into a folder.

A file that is there already is never changed. For a fresh copy of one, move yours away and run
this again.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the notebooks go")


def run(arguments: Namespace) -> int:
    from course_lib.site.start import write_notebooks

    folder = arguments.folder
    written, kept = write_notebooks(folder)
    print(f"Notebooks written to {folder}: {len(written)}.")
    if kept:
        print(f"Already there, and left as they were: {len(kept)}.")
    print("Open the folder in JupyterLab or VS Code, and begin with hw1_pca.ipynb.")
    print(f"The chapters are in {folder / 'book'}.")
    return 0
