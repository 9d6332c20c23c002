"""The grader's side of the sandbox: start children, talk to them, and end them."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

import course_lib
from course_lib.checks.rules import GRADER_SECONDS, OFF_LIMITS
from course_lib.grading.sandbox import wire

MAX_SCRATCH_BYTES = 50 * 10**6
MAX_SCRATCH_FILES = 100
# Limits count CPU time, so that a busy machine changes no score. The wall clock only ends a
# child that waits for ever, after PATIENCE times its limit and GRACE seconds.
PATIENCE, GRACE = 20, 10
_TICK = 0.05

Confinement = Literal["full", "nobody", "none"]


@dataclass(frozen=True)
class Settings:
    """How children run. ``"nobody"`` is an unprivileged user, with what guards there are."""

    confinement: Confinement = "full"
    seconds: float = GRADER_SECONDS
    memory: int = 512 * 2**20
    secrets: tuple[Path, ...] = ()  # unreadable even if they lie among Python's libraries


class SandboxError(Exception):
    """The sandbox itself failed. This is never the student's doing."""


class Stopped(Exception):
    """A child has ended, and the student's code is the cause."""

    def __init__(
        self, ending: Literal["timed_out", "crashed"], message: str, waited: bool = False
    ) -> None:
        super().__init__(message)
        self.ending, self.waited = ending, waited


class Sandbox:
    """Starts one child at a time. Use it in a ``with`` block."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.scratch = Path(tempfile.mkdtemp(prefix="course-")).resolve()
        self.missing: list[str] = []  # the guards that this machine lacks
        self._server: subprocess.Popen | None = None
        if settings.confinement != "none":
            self._start_server()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._server:
            self._control.close()
            self._server.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)

    @contextlib.contextmanager
    def child(self, preload: Sequence[str] = ()) -> Iterator["Child"]:
        """A new child with empty scratch space. `preload` names modules that it will import."""
        process: subprocess.Popen | _Forked
        if self._server:
            process = _Forked(self._control, preload)
        else:
            process = self._python(_main_of("child"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child = Child(process, self.scratch, self.settings.seconds)
        try:
            if not self._server:
                wire.send(child.requests, wire.pack((self.settings.seconds, self.settings.memory)))
            yield child
        finally:
            child.end()
            for path in self.scratch.iterdir():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    with contextlib.suppress(PermissionError):  # Windows may still hold it
                        path.unlink()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._server = self._python(_main_of("server"), stdin=theirs, stdout=subprocess.DEVNULL)
        libraries = [spec.origin for name in OFF_LIMITS if (spec := find_spec(name))]
        secrets = [*self.settings.secrets, *(Path(file).parent for file in libraries if file)]
        settings = {
            "secrets": [str(path.resolve()) for path in secrets],
            "as_nobody": self.settings.confinement == "nobody",
            "seconds": self.settings.seconds,
            "memory": self.settings.memory,
        }
        self.missing = _ask(self._control, settings)

    def _python(self, code: str, **streams: Any) -> subprocess.Popen:
        """A fresh interpreter that runs `code`, with none of our environment."""
        homes = [str(Path(package.__path__[0]).parent) for package in (course_lib, np)]
        # We come first, so that it is this copy of the package, and NumPy's folder comes last.
        paths = f"sys.path.insert(0, {homes[0]!r}); import course_lib; sys.path.pop(0)"
        code = f"import sys; {paths}; sys.path.append({homes[1]!r}); {code}"
        kept = ("SYSTEMROOT", "LD_LIBRARY_PATH", *(["PATH"] if os.name == "nt" else []))
        environment = {
            "PATH": os.defpath,
            **{name: os.environ[name] for name in kept if name in os.environ},
            **dict.fromkeys(["HOME", "TMPDIR", "TEMP"], str(self.scratch)),
            **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
            **{"VECLIB_MAXIMUM_THREADS": "1", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
        }
        command = [sys.executable, "-P", "-c", code]
        return subprocess.Popen(
            command, cwd=self.scratch, env=environment, start_new_session=True, **streams
        )


def _main_of(module: str) -> str:
    return f"from course_lib.grading.sandbox.{module} import main; main()"


def _ask(control: socket.socket, request: object, pipes: Sequence[int] = ()) -> Any:
    try:
        socket.send_fds(control, [json.dumps(request).encode()], pipes)
        return json.loads(control.recv(2**16))
    except (OSError, ValueError) as error:
        raise SandboxError("the fork server has stopped") from error


class _Forked:
    """A child of the fork server, with the few parts of `subprocess.Popen` that we use."""

    def __init__(self, control: socket.socket, preload: Sequence[str]) -> None:
        self.control = control
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        try:
            self.pid = _ask(control, list(preload), [their_input, their_output])
        finally:
            os.close(their_input)
            os.close(their_output)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int:
        return _ask(self.control, "end")


class Child:
    """A running child. A thread watches its scratch space and the wall clock."""

    def __init__(self, process: "subprocess.Popen | _Forked", scratch: Path, seconds: float):
        assert process.stdin and process.stdout
        self.requests, self._replies = process.stdin, process.stdout
        self._process, self._scratch, self._seconds = process, scratch, seconds
        self._stopped: Stopped | None = None
        self._status: int | None = None
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def ask(self, *request: object) -> Any:
        """The reply to a request, which may be anything; or `Stopped`."""
        message = wire.pack(request)
        try:
            wire.send(self.requests, message)
            reply = wire.receive(self._replies)
        except wire.BrokenMessage:
            reply = None
        self._check_scratch()
        limit = f"The limit is {self._seconds:g} s of CPU time."
        match reply:
            case (str("done"), value) if not self._stopped:
                return value
            case (str("failed"), str(why)) if request[0] == "start":
                raise SandboxError(why.strip().rpartition("\n")[2])
            case (str("timed_out"), str(where)):
                running = f" It was in `{where[:80]}`." if where.isidentifier() else ""
                raise Stopped("timed_out", limit + running)
        status = self.end()
        if self._stopped:
            raise self._stopped
        if request[0] == "start":
            raise SandboxError(f"a child ended with status {status} before any student code ran")
        if status == -getattr(signal, "SIGXCPU", 1000):
            raise Stopped("timed_out", limit)
        raise Stopped("crashed", "Look for `os._exit`, a runaway recursion or memory running out.")

    def end(self) -> int:
        """Kill the child if it still runs, and return its exit status."""
        if self._status is None:
            self._ended.set()
            self._watcher.join()
            self._process.kill()
            self._status = self._process.wait()
            for stream in (self.requests, self._replies):
                with contextlib.suppress(OSError):
                    stream.close()
        return self._status

    def _watch(self) -> None:
        # Ticks are counted, and not timed, so that a laptop's sleep is not held against anyone.
        for _ in range(int((PATIENCE * self._seconds + GRACE) / _TICK)):
            if self._ended.wait(_TICK):
                return
            self._check_scratch()
        self._stop(Stopped("timed_out", "It was waiting, not computing.", waited=True))

    def _check_scratch(self) -> None:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._scratch) as files:
            sizes = [file.stat(follow_symlinks=False).st_size for file in files]
            if len(sizes) > MAX_SCRATCH_FILES or sum(sizes) > MAX_SCRATCH_BYTES:
                limits = f"{MAX_SCRATCH_FILES} files or {MAX_SCRATCH_BYTES // 10**6} MB"
                self._stop(Stopped("crashed", f"It wrote more than {limits}."))

    def _stop(self, reason: Stopped) -> None:
        self._stopped = self._stopped or reason
        self._process.kill()
