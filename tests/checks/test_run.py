"""Scores and feedback, on an assignment of two small exercises."""

import json

import numpy as np
import pytest

from course_lib.checks import (
    AnyOf,
    Assignment,
    ExerciseResult,
    Mistake,
    Outcome,
    local_runner,
    render_html,
    render_text,
    run_assignment,
    run_exercise,
    summary_html,
    summary_text,
)
from course_lib.checks.tools import frequency_margin, numerical_gradient

ABSOLUTE = Mistake("absolute", "You dropped the `signs`.")
assignment = Assignment("sums", "Sums")
total = assignment.exercise("total(x)", points=8)
mean = assignment.exercise("mean(x)", points=2)


@total.must("add positive numbers")
def _(kernel, rng):
    x = rng.uniform(1, 2, 3)
    kernel(x).equals(x.sum())


@total.must("add negative numbers", weight=3)
def _(kernel, rng):
    x = rng.uniform(1, 2, 3) * [1, -4, 1]
    kernel(x).equals(x.sum(), {ABSOLUTE: lambda: AnyOf(0, abs(x).sum())})


@mean.must("average", hidden=True)
def _(kernel, rng):
    x = 12345 + rng.random(3)
    kernel(x).equals(x.mean())


def results_for(source, seed=1):
    namespace = {"np": np}
    exec(source, namespace)
    return list(run_assignment(assignment, local_runner(namespace), seed))


def run_one(check, function):
    exercise = Assignment("one", "One").exercise("f(x)", points=1)
    exercise.must("work")(check)
    return run_exercise(exercise, local_runner({"f": function}), seed=0)


@pytest.mark.parametrize(
    ("body", "score", "mistakes"),
    [
        ("return sum(x)", 8, []),
        ("return abs(x).sum()", 2, ["absolute"]),
        ("return -sum(x)", 0, ["wrong-sign"]),
        ("return sum(x) / 2", 0, ["factor-of-two"]),
        ("return x.sum(keepdims=True)", 0, ["extra-axis"]),
        ("return x.sum() / 0", 0, ["not-finite"]),
        ("x[0] = x.sum(); return x[0]", 6.4, ["changed-input"]),
        ("sum(x)", 0, ["returned-nothing"]),
        ("return y", 0, ["undefined-name"]),
        ("return x + x[1:]", 0, ["shape-mismatch"]),
    ],
)
def test_credit_goes_by_property_and_mistakes_are_named(body, score, mistakes):
    result, _ = results_for(f"def total(x): {body}")
    assert (result.score, list(result.mistakes), result.passed) == (score, mistakes, score == 8)
    assert ExerciseResult.from_dict(json.loads(json.dumps(result.to_dict()))) == result


@pytest.mark.parametrize(
    ("source", "mistakes"),
    [
        ("def total(): return 1", ["wrong-arguments"]),
        ("def total(x, y): return 1", ["wrong-arguments"]),
        ("def total(x): return len(x, x)", []),
        ("del np\ndef total(x): return np.sum(x)", ["no-numpy"]),
    ],
)
def test_slips_outside_the_body_are_named(source, mistakes):
    assert list(results_for(source)[0].mistakes) == mistakes


def test_the_seed_alone_decides_the_inputs():
    source = "def total(x): return 0"
    assert results_for(source, 5) == results_for(source, 5) != results_for(source, 2**100)


def test_an_earlier_kernel_is_blamed_only_if_it_was_called_and_fails():
    wrong, right = "def total(x): return 0\n", "def total(x): return sum(x)\n"
    assert results_for(wrong + "def mean(x): return total(x) / 3")[1].blamed == ["total"]
    assert results_for(wrong + "def mean(x): return 1")[1].blamed == []
    assert results_for(right + "def mean(x): return total(x) / 4")[1].blamed == []


def test_a_hidden_property_reveals_nothing_of_its_inputs():
    _, result = results_for("def mean(x):\n print(x)\n raise ValueError(x)")
    assert result.score == 0
    assert "12345" not in json.dumps(result.to_dict())


def test_after_a_time_out_there_are_no_more_calls():
    calls = []
    result = run_exercise(total, lambda *a, **_: calls.append(a) or Outcome("timed_out"), seed=0)
    assert (len(calls), result.score, list(result.mistakes)) == (1, 0, ["timed-out"])


def test_an_error_in_a_check_or_a_runner_is_no_zero():
    for result in (
        run_one(lambda kernel, rng: 1 / 0, abs),
        run_exercise(total, lambda *_, **__: 1 / 0, seed=0),
    ):
        assert (result.status, result.score) == ("grader_error", None)
        assert "ZeroDivisionError" in render_text(result)


def test_a_kernel_never_gets_the_generator_that_makes_its_inputs():
    def check(kernel, rng):
        answer = kernel(rng)
        assert not set(answer.array(50)) & set(rng.random(50))

    assert run_one(check, lambda rng: rng.random(50)).passed


@pytest.mark.parametrize(
    ("value", "passed"), [([0, 2], True), ([0.0, 2.0], True), ([0.5, 2], False), ([-1, 3], False)]
)
def test_indices_are_whole_and_in_range(value, passed):
    result = run_one(lambda kernel, rng: kernel(0).integers(2, below=3), lambda x: value)
    assert result.status == ("passed" if passed else "failed")


def test_an_expected_infinity_can_be_met_and_does_not_widen_the_tolerance():
    def check(kernel, rng):
        kernel(0).equals([-np.inf, 1])

    assert run_one(check, lambda x: [-np.inf, 1]).passed
    assert run_one(check, lambda x: [-np.inf, 1.1]).status == "failed"


def test_what_a_student_prints_stays_text():
    result, _ = results_for("def total(x):\n print('<script>\\x1b[2J')\n return '<img>'")
    html = render_html(result)
    assert "&lt;script&gt;" in html and "<script" not in html and "<img" not in html
    assert "\x1b" not in render_text(result)


def test_feedback_shows_the_call_and_the_summary_says_what_is_next():
    results = results_for("def total(x): return abs(x).sum()")
    text = render_text(results[0])
    for part in ["2 of 8 points", "add negative", "input x: [", "your answer: ", "expected: -"]:
        assert part in text
    assert "2 of 10 points. 2 of 2 exercises to go. Next: `total`." in summary_text(results)
    assert "not found" in summary_html(results)


def test_tools():
    Z = np.array([[1.0, 2.0], [3.0, -1.0]])
    np.testing.assert_allclose(numerical_gradient(lambda Z: np.sum(Z**3), Z), 3 * Z**2)
    assert 2 * np.exp(-2 * 500 * frequency_margin(500) ** 2) == pytest.approx(1e-8)
