"""A shell that commands are typed into, and whose screen can be read."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE_SECONDS = 90


class Mismatch(Exception):
    """The programs did not do what the page says."""


class Terminal:
    """Bash in `folder`, which stops at the first command that fails.

    It keeps its own files in `scratch`, since `folder` may be a part of the repository.
    """

    def __init__(self, folder: Path, scratch: Path, env: dict[str, str]) -> None:
        self.folder = folder
        self.scratch = scratch
        self.env = env
        self.has_jobs = False
        with (scratch / "screen").open("ab") as screen:
            self.shell = subprocess.Popen(
                ["bash", "-e"],
                stdin=subprocess.PIPE,
                stdout=screen,
                stderr=screen,
                cwd=folder,
                env=env,
                start_new_session=True,
            )

    def screen(self) -> str:
        """All that has been printed, to standard output or standard error."""
        return (self.scratch / "screen").read_text(errors="replace")

    def wait(self, what: str, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            if self.shell.poll() is not None or time.monotonic() > deadline:
                raise Mismatch(f"it did not come to {what}")
            time.sleep(0.05)

    def type(self, commands: str) -> None:
        """Returns when the commands have ended, or have gone into the background."""
        assert self.shell.stdin
        jobs, done = self.scratch / "jobs", self.scratch / "done"
        done.unlink(missing_ok=True)
        self.shell.stdin.write(
            f"{commands}jobs -p >'{jobs}'; touch '{done}'\n".encode()
        )
        self.shell.stdin.flush()
        self.wait(f"the end of\n{commands}", done.exists)
        self.has_jobs = bool(jobs.read_text())

    def close(self) -> None:
        """Ends the shell, with all that it has started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.wait()
