"""List and read the files of a folder or a zip, within limits.

Nothing is ever unpacked to disk, and no link is followed. A file is read only when it is needed.
"""

import io
import stat
import zipfile
import zlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from course_lib.core.errors import CourseError

MEGABYTE = 10**6
MAX_FILE_BYTES = 100 * MEGABYTE
MAX_STUDENT_BYTES = 500 * MEGABYTE
MAX_STUDENT_FILES = 20_000
MAX_CLASS_FILES = 200_000

_CLUTTER = {"__macosx", "__pycache__", "site-packages", "venv", "thumbs.db", "desktop.ini"}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_ZIP_ENTRY = b"PK\x01\x02"


class Unreadable(CourseError):
    """A file that cannot be graded. The message becomes the student's status."""


@dataclass(frozen=True)
class Upload:
    """One file, on disk or inside a zip."""

    path: PurePosixPath  # as shown to people
    size: int
    modified: float
    home: Path | bytes  # the file itself, or the zip that holds it
    member: int | None = None  # its place in that zip
    refusal: str = ""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def read(self) -> bytes:
        """The file's bytes, or `Unreadable`."""
        name = self.path.name
        if self.refusal:
            raise Unreadable(f"refused: {name} {self.refusal}")
        if self.size > MAX_FILE_BYTES:
            raise Unreadable(f"refused: {name} is over {MAX_FILE_BYTES // MEGABYTE} MB")
        try:
            with self._open() as file:
                return file.read(self.size)
        except _ZIP_ERRORS as error:
            raise Unreadable(f"unreadable: {name} is damaged inside its zip ({error})") from error

    def _open(self) -> IO[bytes]:
        if self.member is None:
            return open(self.home, "rb")  # noqa: PTH123
        archive = _open_zip(self.home, _version(self.home))
        return archive.open(archive.infolist()[self.member])


def list_folder(folder: Path, skip: Container[Path] = ()) -> list[Upload]:
    """Every file under `folder`, but for clutter and what is in `skip`."""

    def walk(directory: Path) -> Iterator[Upload]:
        for path in sorted(directory.iterdir()):
            if _is_clutter(path.name) or path in skip:
                continue
            if path.is_dir() and not path.is_symlink():
                inside = list(walk(path))
                yield from inside or [_empty_folder(path, folder)]
            else:
                yield on_disk(path, folder)

    return list(walk(folder))


def _empty_folder(path: Path, root: Path) -> Upload:
    """A stand-in, so that a student with an empty folder still gets a row."""
    return Upload(PurePosixPath(*path.relative_to(root).parts, "an empty folder"), 0, 0, path)


def on_disk(path: Path, root: Path) -> Upload:
    """The file at `path`, named from `root`."""
    status = path.lstat()
    refusal = "" if stat.S_ISREG(status.st_mode) else "is a link or a special file"
    shown = PurePosixPath(*map(printable, path.relative_to(root).parts))
    return Upload(shown, status.st_size, status.st_mtime, path, refusal=refusal)


def list_zip(home: Path | bytes, name: str, max_files: int = MAX_CLASS_FILES) -> list[Upload]:
    """Every file in a zip but for clutter. One bad path refuses the whole zip."""
    # Opening a zip builds an object for every entry, so they are counted first.
    with _stream(home) as file:
        entries = sum(block.count(_ZIP_ENTRY) for block in iter(lambda: file.read(MEGABYTE), b""))
    if entries > max_files:
        raise Unreadable(f"refused: {name} holds more than {max_files:,} files")
    try:
        members = _open_zip(home, _version(home)).infolist()
    except (*_ZIP_ERRORS, OSError) as error:
        raise Unreadable(f"unreadable: {name} is not a valid zip ({error})") from error

    uploads = []
    for index, member in enumerate(members):
        path = PureWindowsPath(_name(member))  # splits at either kind of slash
        if path.anchor or ".." in path.parts:
            raise Unreadable(f"refused: {name} holds a path that leads out of it, {path}")
        if not path.parts or member.is_dir() or any(map(_is_clutter, path.parts)):
            continue
        if stat.S_ISLNK(member.external_attr >> 16):
            raise Unreadable(f"refused: {name} holds a link, {path.as_posix()}")
        shown = PurePosixPath(*map(printable, path.parts))
        uploads.append(
            Upload(shown, member.file_size, _modified(member), home, index, _refusal(member))
        )
    return uploads


def unzipped(upload: Upload) -> list[Upload]:
    """The files in one student's own zip."""
    name = upload.path.name
    inside = list_zip(upload.read(), name, MAX_STUDENT_FILES)
    if sum(file.size for file in inside) > MAX_STUDENT_BYTES:
        raise Unreadable(f"refused: {name} unpacks to over {MAX_STUDENT_BYTES // MEGABYTE} MB")
    return inside


def printable(text: str) -> str:
    """`text` with nothing in it that steers a terminal or cannot be written as UTF-8."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def _name(member: zipfile.ZipInfo) -> str:
    """Some zip writers store names in UTF-8 without the flag that says so."""
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _refusal(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & 1:
        return "is protected by a password"
    # Python unpacks the other methods with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed by a method other than deflate"
    return ""


def _modified(member: zipfile.ZipInfo) -> float:
    try:
        return datetime(*member.date_time).timestamp()
    except (ValueError, OSError):
        return 0.0


def _stream(home: Path | bytes) -> IO[bytes]:
    return home.open("rb") if isinstance(home, Path) else io.BytesIO(home)


def _version(home: Path | bytes) -> object:
    """What tells a cached zip from a new download saved under the same name."""
    if isinstance(home, bytes):
        return None
    status = home.stat()
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=2)  # the class's zip and one student's
def _open_zip(home: Path | bytes, version: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(home if isinstance(home, Path) else io.BytesIO(home))
