"""Results as plain text for a terminal, and as HTML for a notebook or a page.

The HTML is a fragment with inline styles. It takes its text colour from the page and tints
only, so it reads on light and on dark. Whatever came from a student stays text.
"""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence

from course_lib.checks.results import ExerciseResult, PropertyResult

WIDTH = 88
BLUE, ORANGE, GRAY = "#2b8cbe", "#e06c00", "#8a8a8a"
STATUSES = {
    "passed": ("passed", BLUE),
    "failed": ("not right yet", ORANGE),
    "not_started": ("not started", GRAY),
    "missing": ("not found", GRAY),
    "refused": ("library not allowed", ORANGE),
    "grader_error": ("grader error", GRAY),
}
CODE = "font-family:ui-monospace,monospace;font-size:.92em;color:inherit;background:none;border:0"
PRE = f"{CODE};margin:0;padding:0;overflow-x:auto;line-height:1.35"
WHITE_SPACE = {"traceback": "pre-wrap", "printed": "pre-wrap"}  # arrays keep their lines
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def render_text(result: ExerciseResult) -> str:
    """The feedback on one exercise."""
    lines = [f"{result.name}: {_verdict(result)}", *_wrap(result.message, 2)]
    for prop, is_repeat in _with_repeats(result):
        lines += _wrap(f"[{'ok' if prop.passed else 'no'}] {_title(prop)}", 2)
        if is_repeat:
            lines += _wrap("The same mistake as above.", 7)
            continue
        lines += _wrap(f"{prop.message} {prop.advice}", 7)
        for heading, text in prop.details.items():
            block = "\n" + textwrap.indent(text, "  ") if "\n" in text else f" {text}"
            lines.append(textwrap.indent(f"{heading}:{block}", " " * 7))
    return _printable("\n".join(lines))


def render_html(result: ExerciseResult) -> str:
    """The feedback on one exercise."""
    parts = [f"<div><strong>{_prose(f'`{result.name}`: {_verdict(result)}')}</strong></div>"]
    if result.message:
        parts.append(f'<div style="white-space:pre-wrap">{_prose(result.message)}</div>')
    is_first = not result.blamed
    for prop, is_repeat in _with_repeats(result):
        mark = '<span role="img" aria-label="{}">{}</span>'.format(
            *(("passed", "✓") if prop.passed else ("failed", "✗"))
        )
        parts.append(f'<div style="margin-top:.35em">{mark} {_prose(_title(prop))}</div>')
        if not prop.passed:
            parts.append(_failure_html(prop, is_repeat, is_open=is_first))
            is_first = False
    return _box("".join(parts), STATUSES[result.status][1])


def summary_text(results: Sequence[ExerciseResult]) -> str:
    """One line an exercise, then the total and what to do next."""
    width = max((len(result.name) for result in results), default=0)
    lines = [f"{result.name:<{width}}  {_verdict(result)}" for result in results]
    return "\n".join([*lines, _total(results)])


def summary_html(results: Sequence[ExerciseResult]) -> str:
    """One line an exercise, under the total and what to do next."""
    rows = "".join(
        f'<div><span aria-hidden="true" style="color:{STATUSES[result.status][1]}">'
        f"{'●' if result.passed else '○'}</span> {_prose(f'`{result.name}`: {_verdict(result)}')}"
        "</div>"
        for result in results
    )
    heading = f"<div><strong>{_prose(_total(results))}</strong></div>"
    return _box(heading + rows, BLUE if all(results) else GRAY)


def _points(points: float) -> str:
    return f"{round(points, 2) + 0:g}"


def _verdict(result: ExerciseResult) -> str:
    words = STATUSES[result.status][0]
    if result.score is None:
        return words
    return f"{words}, {_points(result.score)} of {_points(result.max_score)} points"


def _title(prop: PropertyResult) -> str:
    points = f"{_points(prop.score)} of {_points(prop.max_score)}"
    if not prop.max_score:
        points = f"{_points(abs(prop.score))} deducted"
    return f"It must {prop.title} ({points})"


def _total(results: Sequence[ExerciseResult]) -> str:
    score = _points(sum(result.score or 0 for result in results))
    total = f"{score} of {_points(sum(result.max_score for result in results))} points."
    left = [result.name for result in results if not result.passed]
    if not left:
        return f"{total} Every exercise passes."
    return f"{total} {len(left)} of {len(results)} exercises to go. Next: `{left[0]}`."


def _with_repeats(result: ExerciseResult) -> Iterator[tuple[PropertyResult, bool]]:
    """Each property, and whether its mistake or traceback has been explained already."""
    seen = set()
    for prop in result.properties:
        cause = prop.mistake or prop.details.get("traceback")
        yield prop, bool(cause) and cause in seen
        seen.add(cause)


def _failure_html(prop: PropertyResult, is_repeat: bool, is_open: bool) -> str:
    text = f"{_prose(prop.message)} <strong>{_prose(prop.advice)}</strong>"
    cards = "".join(
        '<div style="min-width:0;max-width:100%;padding:.3em .6em;border-radius:4px;'
        f'background:#8881"><div style="font-size:.85em">{_escape(heading)}</div>'
        f'<pre tabindex="0" style="{PRE};white-space:{WHITE_SPACE.get(heading, "pre")}">'
        f"{_escape(value)}</pre></div>"
        for heading, value in prop.details.items()
    )
    details = (
        f'<details{" open" if is_open else ""}><summary style="cursor:pointer;display:list-item">'
        'The failing call</summary><div style="display:flex;flex-wrap:wrap;gap:.4em">'
        f"{cards}</div></details>"
    )
    body = ("The same mistake as above." if is_repeat else text) + (details if cards else "")
    return f'<div style="margin-left:1.2em">{body}</div>'


def _box(content: str, color: str) -> str:
    # The two "ignore" classes keep MathJax away from dollar signs that a student printed.
    return (
        '<div class="course-feedback tex2jax_ignore mathjax_ignore" style="padding:.6em .9em;'
        f"margin:.4em 0;border-left:4px solid {color};border-radius:4px;background:{color}14;"
        f'line-height:1.5;min-width:0;overflow-wrap:anywhere">{content}</div>'
    )


def _wrap(text: str, indent: int) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(text.strip(), WIDTH, initial_indent=margin, subsequent_indent=margin)


def _printable(text: str) -> str:
    """Without the control characters by which printed text could steer a terminal."""
    return UNPRINTABLE.sub("?", text)


def _escape(text: str) -> str:
    return html.escape(_printable(text))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", rf'<code style="{CODE};padding:0">\1</code>', _escape(text))
