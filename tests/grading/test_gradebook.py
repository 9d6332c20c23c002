import pytest

from course_lib.checks import ExerciseResult, load_assignment
from course_lib.core.errors import CourseError
from course_lib.grading.gradebook import Gradebook
from course_lib.grading.results import Record

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (70),Tiny (71),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,20.00,(read only)
"Doe, Ann",1,007,ann@example.edu,A,4.00,{},80
"Ñu, Bo",2,008,bo@example.edu,A,=1+1,{},
"Li, Cy",3,009,cy@example.edu,B,,,
"""
MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,Last modified (grade)
Participant 1,Ann Doe,ann@example.edu,Submitted for grading - 2 hours late,{},100.00,Yes,-
Participant 2,Bo Ñu,bo@example.edu,Submitted for grading,{},100.00,Yes,-
Participant 3,Cy Li,cy@example.edu,No submission,,100.00,No,-
"""  # noqa: E501
GERMAN = """\
ID;Vollständiger Name;Status;Bewertung;Bestwertung;Bewertung kann geändert werden
Teilnehmer/in1;Ann Doe;Abgegeben;{};50,00;Ja
Teilnehmer/in2;Bo Ñu;Abgegeben;{};50,00;Ja
"""


def record(key, score, problem=""):
    result = ExerciseResult("total", "failed", score, 10)
    return Record(key, key.partition(":")[2], 0, problem=problem, exercises=[result])


@pytest.fixture
def book(tmp_path, tiny):
    def book(content, column=None):
        (tmp_path / "in.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return Gradebook(tmp_path / "in.csv", tiny, column)

    return book


@pytest.mark.parametrize(
    ("table", "site", "grades"),
    [
        (CANVAS, "canvas", ("15.00", "0.00")),
        (MOODLE, "moodle", ("75.00", "0.00")),
        (GERMAN, "moodle", ("37,50", "0,00")),
    ],
    ids=["canvas", "moodle", "german"],
)
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda t: t.encode("cp1252"),
    ],
    ids=["plain", "windows", "cp1252"],
)
def test_only_the_grades_change(book, table, site, grades, saved):
    records = [record(f"{site}:1", 7.5), record(f"{site}:2", 0)]
    assert book(saved(table.format("", ""))).fill(records).content == saved(table.format(*grades))


@pytest.mark.parametrize("table", [CANVAS, MOODLE], ids=["canvas", "moodle"])
def test_a_title_empty_rows_and_capitals_change_nothing(book, table):
    header, _, rest = table.format("", "").partition("\n")
    messy = f"Homework 1\n\n{header.upper()}\n,,,\n{rest}\n\n"
    records = [record("file:ANN", 5)]
    clean, filled = (book(text).fill(records) for text in (table.format("", ""), messy))
    assert filled.entered == 1
    assert filled.content.splitlines()[1:] == clean.content.splitlines()[1:]


def test_the_points_possible_are_found_in_any_language(book):
    french = CANVAS.replace("Points Possible", "Note maximale")
    filled = book(french.format("", "")).fill([record("canvas:1", 5)])
    assert filled.content.decode() == french.format("10.00", "")


def test_whoever_is_not_entered_is_listed(book):
    records = [record("canvas:1", 5), record("file:007", 6), record("file:Li, Cy", 1)]
    filled = book(CANVAS.format("", "")).fill([*records, record("canvas:2", 0, "no code")])
    assert filled.content.decode() == CANVAS.format("", "")
    assert filled.left == {
        "Submitted, but is not in the gradebook": ["Li, Cy"],
        "Several submissions, so none was entered": ["Doe, Ann"],
        "No score to enter": ["Ñu, Bo (no code)"],
        "In the gradebook, with no submission": ["Li, Cy"],
    }


def test_an_id_from_another_platform_does_not_match(book):
    assert book(CANVAS.format("", "")).fill([record("moodle:1", 5)]).entered == 0


def test_a_grade_that_is_there_stays_unless_overwritten(book):
    records = [record("canvas:1", 5), record("canvas:2", 5)]
    kept = book(CANVAS.format("EX", "10")).fill(records)
    assert kept.content.decode() == CANVAS.format("EX", "10.00")
    assert ["Doe, Ann (EX, not 10.00)"] in kept.left.values()
    replaced = book(CANVAS.format("3", "")).fill(records, overwrite=True)
    assert replaced.content.decode() == CANVAS.format("10.00", "10.00")


def test_moodle_says_who_is_late_and_who_is_locked(book):
    moodle = book(MOODLE.format("", ""))
    assert [seat.key for seat in moodle.seats if seat.late] == ["moodle:1"]
    assert moodle.fill([record("moodle:3", 5)]).left["The grade is locked"] == ["Cy Li"]


def test_a_column_is_not_guessed(book):
    renamed = CANVAS.format("", "").replace("Tiny", "Week 1")
    with pytest.raises(CourseError, match=r"--column from: 'Quiz \(70\)', 'Week 1 \(71\)'"):
        book(renamed)
    assert book(renamed, "week 1").column == 6
    alone = "Student,ID,Section,Week 1 (71)\nAnn,1.0,A,{}\n"
    assert book(alone.format("")).fill([record("canvas:1", 5)]).entered == 1
    with pytest.raises(CourseError, match="--column"):
        book(alone.format("3"))


def test_homework_1_is_hw1_and_homework_10_is_not(tmp_path):
    export = tmp_path / "in.csv"
    export.write_text("Student,ID,Section,Homework 10 (5),Homework 1: PCA (6)\nAnn,1,A,,\n")
    assert Gradebook(export, load_assignment("hw1_pca")).column == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,mark\nann,3\n", "neither Canvas's header"),
        (MOODLE.encode("utf-16"), "CSV in UTF-8"),
        (CANVAS.replace("20.00", "1.000"), "gives the points as '1.000'"),
        (CANVAS.replace("20.00", ""), "gives the points as ''"),
        (MOODLE.replace("Maximum Grade", "Scale").replace("100.00", "Fail/Pass"), "no maximum"),
        (MOODLE.replace("100.00", "", 1), "gives the points as ''"),
        (MOODLE.partition("\n")[0], "no students"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_filled_is_refused(book, content, cause):
    with pytest.raises(CourseError, match=cause):
        book(content)
