"""The closing chapter's cells that read and write a reader's own file."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

from course_lib.site.pages import ROOT, read_page

CLEAN = "name,height,mass\nAda,1.5,-2\nZoë,1250.25,3e-2\n"


@pytest.fixture(scope="module")
def run_cell():
    cells = read_page(ROOT / "book/07_closing/3_your_data.md").cells

    def run(phrase, variables):
        [source] = [c.source for c in cells if c.cell_type == "code" and phrase in c.source]
        exec(source, variables)
        return variables

    return run


@pytest.fixture
def read(run_cell, tmp_path):
    def read(text, decimal_mark="."):
        path = tmp_path / "mine.csv"
        path.write_bytes(text.encode())
        settings = {"path": path, "first_heading": "name", "decimal_mark": decimal_mark}
        imports = {"csv": csv, "io": io, "re": re, "np": np, "Path": Path}
        return run_cell("csv.reader", settings | imports)

    return read


@pytest.mark.parametrize(
    ("text", "decimal_mark"),
    [
        (CLEAN, "."),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "."),
        (CLEAN.replace("\n", "\r").rstrip(), "."),
        (CLEAN.replace(",", "\t"), "."),
        (CLEAN.replace(",", " , "), "."),
        (CLEAN.replace(",", ";").replace(".", ","), ","),
        (CLEAN.replace("name", "NAME"), "."),
        (CLEAN.replace("\n", ",,\n"), "."),
        (CLEAN.replace("\n", "\n\n,,\n"), "."),
        ("Names and sizes, 2026\n\n" + CLEAN, "."),
        (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN), "."),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text, decimal_mark):
    result = read(text, decimal_mark)
    assert result["names"] == ["Ada", "Zoë"] and list(result["columns"]) == ["height", "mass"]
    assert result["table"].tolist() == [[1.5, -2], [1250.25, 0.03]]


@pytest.mark.parametrize(
    ("text", "decimal_mark", "cause"),
    [
        ("", ".", "No line starts with 'name'"),
        (CLEAN.partition("\n")[2], ".", "No line starts with 'name'"),
        ("name,height\n", ".", "no numbers"),
        (CLEAN.replace("-2", ""), ".", "Row 'Ada', column 'mass'"),
        (CLEAN.replace("-2", "NaN"), ".", "not 'NaN'"),
        (CLEAN.replace("1.5", "1,5"), ".", "Row 'Ada' has 3 values for 2 headings"),
        (CLEAN.replace("1250.25", '"1,250"'), ".", "like 1.5, not '1,250'"),
        ("name;height\nAda;1.250\n", ",", "like 1,5, not '1.250'"),
        (CLEAN + "Measured in May\n", ".", "Row 'Measured in May' has 0 values"),
        (CLEAN + "Total,1251.75,-1.97\n", ".", "Row 'Total' is the total"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, text, decimal_mark, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(text, decimal_mark)


def test_the_result_is_saved_in_the_files_own_style_and_names_stay_text(read, run_cell, tmp_path):
    variables = read("name;height\n=1+1;2,5\n", ",")
    run_cell("as_text", variables | {"clusters": [0], "maps": {"t-SNE": np.array([[0.5, -2]])}})
    saved = (tmp_path / "mine.clusters.csv").read_text(encoding="utf-8-sig")
    assert saved == "name;cluster;map_x;map_y\n'=1+1;0;0,5000;-2,0000\n"
