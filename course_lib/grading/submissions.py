"""Sort the files of a download by student.

=========== ==================================================================
Canvas      ``{name}[_LATE]_{user id}_{attachment id}_{file}``
Moodle      ``{Full Name}_{participant id}_assignsubmission_file/{file}``
Blackboard  ``{Assignment}_{user}_attempt_{YYYY-MM-DD-HH-MM-SS}_{file}``
otherwise   a file, a folder or a zip for each student, named after them
=========== ==================================================================
"""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath

from course_lib.core.errors import CourseError
from course_lib.grading.uploads import Unreadable, Upload, list_folder, list_zip, on_disk

CODE = (".ipynb", ".py")

_CANVAS = re.compile(
    r"(?:(?P<late_anon>LATE_)?anon_(?P<anon>[A-Za-z0-9]{5})"
    r"|(?P<name>[^\s.]*?)(?P<late>_LATE|_late)?_(?P<id>[1-9]\d*))"
    r"_(?:(?P<attachment>[1-9]\d*)_(?P<file>.+)|(?P<page>text|link)\.html)"
)
_MOODLE = re.compile(
    r"(?P<name>.*)_(?P<id>\d+)_assignsubmission_(?:file|onlinetext|comments)_?(?P<file>.*)"
)
_BLACKBOARD = re.compile(
    r"(?P<prefix>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)"
)
_BLACKBOARD_TIME = "%Y-%m-%d-%H-%M-%S"


@dataclass(frozen=True)
class Sender:
    """Who sent a file, and when, as its name tells."""

    key: str  # unique to the student: the platform and their id there
    student: str
    file: str  # the name that the student gave it
    attempt: int = 0  # larger is later
    late: bool = False


@dataclass
class Submission:
    """All that one student handed in."""

    key: str
    student: str
    files: list[tuple[Sender, Upload]] = field(default_factory=list)
    late: bool = False  # according to the gradebook; a file's name may say so too

    @classmethod
    def of(cls, uploads: list[Upload]) -> "Submission":
        """Files that are known to be one student's."""
        sender = Sender("file:student", "student", "")
        return cls(sender.key, sender.student, [(sender, upload) for upload in uploads])


def find_submissions(
    source: Path, *, skip: Iterable[Path] = (), due: datetime | None = None
) -> list[Submission]:
    """The submissions in a file, a folder or a zip, in order of name.

    `skip` has files and folders to leave out, and `due` decides which Blackboard attempts are late.
    """
    source = source.resolve()
    if not source.exists():
        raise CourseError(f"{source} does not exist.")
    if source.is_dir():
        uploads = list_folder(source, {path.resolve() for path in skip})
        uploads = _lone_download(uploads) or uploads
    elif source.suffix.lower() == ".zip":
        uploads = list_zip(source, source.name)
        if _is_one_student(uploads):
            uploads = [on_disk(source, source.parent)]
    else:
        uploads = [on_disk(source, source.parent)]
    if not uploads:
        raise CourseError(f"{source} holds no files.")

    uploads = _unwrap(uploads)
    senders = _senders(sorted({upload.path.parts[0] for upload in uploads}), uploads, due)
    found: dict[str, Submission] = {}
    for upload in uploads:
        top, *rest = upload.path.parts
        sender = senders[top]
        submission = found.setdefault(sender.key, Submission(sender.key, sender.student))
        shown = PurePosixPath(sender.file, *rest)
        submission.files.append((sender, replace(upload, path=shown)))
    return sorted(found.values(), key=lambda one: (one.student.casefold(), one.key))


def is_download(uploads: Iterable[Upload]) -> bool:
    """Whether some folder of these has a platform's names for the work of several students."""
    folders = defaultdict(set)
    for upload in uploads:
        for depth, name in enumerate(upload.path.parts if _may_hold_code(upload.path.name) else ()):
            folders[upload.path.parts[:depth]].add(name)
    for names in folders.values():
        senders = _on_a_platform(sorted(names)).values()
        # One student's run_1_2_a.py and run_3_4_b.py differ only in their numbers.
        if len({re.sub(r"_\d+$", "", sender.student) for sender in senders}) > 1:
            return True
    return False


def _lone_download(uploads: list[Upload]) -> list[Upload]:
    """The files of a platform's zip, if that is all that a folder holds."""
    match uploads:
        case [Upload(home=Path() as home, suffix=".zip", refusal="")]:
            with contextlib.suppress(Unreadable):  # Marking reports it.
                inside = list_zip(home, home.name)
                return inside if is_download(inside) and not _on_a_platform([home.name]) else []
    return []


def _on_a_platform(names: list[str], due: datetime | None = None) -> dict[str, Sender]:
    return _canvas(names) | _blackboard(names, due) | _moodle(names)


def _senders(names: list[str], uploads: list[Upload], due: datetime | None) -> dict[str, Sender]:
    """The sender of each entry at the top of the download."""
    senders = _on_a_platform(names, due)
    folders = {upload.path.parts[0] for upload in uploads if len(upload.path.parts) > 1}
    return senders | _plain([name for name in names if name not in senders], folders)


def _canvas(names: list[str]) -> dict[str, Sender]:
    senders = {}
    spellings = defaultdict(set)
    attachments: Counter[str] = Counter()
    for name in names:
        if not (match := _CANVAS.fullmatch(name)):
            continue
        user = f"anon_{match['anon']}" if match["anon"] else match["id"]
        student = "_".join(filter(None, [match["name"], user]))
        late = bool(match["late"] or match["late_anon"])
        file = match["file"] or f"{match['page']}.html"
        senders[name] = Sender(f"canvas:{user}", student, file, int(match["attachment"] or 0), late)
        spellings[user].add(student)
        attachments[f"{user} {match['attachment'] or name}"] += 1
    # Names such as hw_2027_1_ann.py fit the pattern too, and would merge a class. In a real
    # download most names fit, no id has two owners, and no attachment comes twice.
    real = (
        2 * len(senders) >= len(names)
        and all(len(students) == 1 for students in spellings.values())
        and all(count == 1 for count in attachments.values())
        and (len(spellings) > 1 or len(senders) <= 2 or any(s.late for s in senders.values()))
    )
    return senders if real else {}


def _moodle(names: list[str]) -> dict[str, Sender]:
    return {
        name: Sender(f"moodle:{match['id']}", f"{match['name']}_{match['id']}", match["file"])
        for name in names
        if (match := _MOODLE.fullmatch(name))
    }


def _blackboard(names: list[str], due: datetime | None) -> dict[str, Sender]:
    matches = {name: match for name in names if (match := _BLACKBOARD.fullmatch(name))}
    # Titles and user names may both hold underscores: the title is what all the names share.
    words = [match["prefix"].split("_") for match in matches.values()]
    shared = 1
    while words and all(len(w) > shared + 1 and w[shared] == words[0][shared] for w in words):
        shared += 1
    senders = {}
    for name, match in matches.items():
        user = "_".join(match["prefix"].split("_")[shared:])
        late = due is not None and match["time"] > due.strftime(_BLACKBOARD_TIME)
        attempt = int(match["time"].replace("-", ""))
        file = match["file"] or "receipt.txt"
        senders[name] = Sender(f"blackboard:{match['prefix']}", user, file, attempt, late)
    return senders


def _plain(names: list[str], folders: set[str]) -> dict[str, Sender]:
    """A student for each stem. Rivals such as kim.py and kim.ipynb may be two people."""
    stems = {name: name if name in folders else PurePosixPath(name).stem for name in names}
    work = {name for name in names if name in folders or _may_hold_code(name)}
    rivals = Counter(stems[name] for name in work)
    senders = {}
    for name, stem in stems.items():
        student = name if name in work and rivals[stem] > 1 else stem
        senders[name] = Sender(f"file:{student}", student, "" if name in folders else name)
    return senders


def _may_hold_code(name: str) -> bool:
    return name.lower().endswith((*CODE, ".zip"))


def _unwrap(uploads: list[Upload]) -> list[Upload]:
    """Drop a lone outer folder that holds the class, as zipping a folder leaves one."""
    while True:
        tops = {upload.path.parts[0] for upload in uploads}
        if len(tops) > 1 or any(len(upload.path.parts) == 1 for upload in uploads):
            return uploads
        inside = _without_top(uploads)
        if _moodle(list(tops)) or not _is_class(inside):
            return uploads
        uploads = inside


def _without_top(uploads: list[Upload]) -> list[Upload]:
    return [replace(upload, path=PurePosixPath(*upload.path.parts[1:])) for upload in uploads]


def _is_one_student(uploads: list[Upload]) -> bool:
    """Whether the top of a zip is one piece of work and the modules that it imports."""
    loose = [upload for upload in uploads if len(upload.path.parts) == 1 and upload.suffix in CODE]
    return len(loose) > 1 and not _is_class(uploads)


def _is_class(uploads: list[Upload]) -> bool:
    """Whether these are several students' files, and not one student's work with its helpers."""
    names = sorted({upload.path.parts[0] for upload in uploads})
    if _on_a_platform(names):
        return True
    work = [upload for upload in uploads if _may_hold_code(upload.path.name)]
    entries = {upload.path.parts[0] for upload in work}
    if len(entries) == 1 and all(len(upload.path.parts) > 1 for upload in uploads):
        return _is_class(_without_top(uploads))
    if len(entries) > 5:
        return True
    imported = {name for upload in work[:10] for name in _imported_scripts(upload)}
    return len(entries - imported) > 1


def _imported_scripts(upload: Upload) -> list[str]:
    try:
        names = re.findall(rb"(?:import|from) +(\w+)", upload.read())
    except Unreadable:
        return []  # Marking reports it.
    return [f"{name.decode()}.py" for name in names]
