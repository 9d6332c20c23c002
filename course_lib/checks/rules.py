"""The rules for a kernel: it does the work itself, and in good time."""

OFF_LIMITS = {"course_lib": "course_lib", "sklearn": "scikit-learn"}
GRADER_SECONDS = 3.0  # of CPU time for all the calls of one exercise, unless the instructor says


def off_limits(module_name: str) -> str | None:
    """The library that a module belongs to, if a kernel may not use it."""
    return OFF_LIMITS.get(module_name.partition(".")[0])


class HandedOver(BaseException):
    """Stops a kernel that uses such a library. ``except Exception`` does not swallow it."""

    def __init__(self, library: str) -> None:
        super().__init__(
            f"This hands the work to {library}, which earns nothing: the exercise is to write it "
            "yourself. Use NumPy and your own earlier functions."
        )


def too_slow(seconds: float) -> str:
    """A warning for checks that took this long where the grader's limit does not apply."""
    if seconds <= GRADER_SECONDS:
        return ""
    return (
        f"These checks took {seconds:.1f} s here, and the grader stops an exercise after "
        f"{GRADER_SECONDS:g} s. Make it faster before you hand in."
    )
