"""Servers that can outlive one pytest run, and be found again by the next."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

START_SECONDS = 240
STOP_SECONDS = 20


class Process:
    """A server with a log and a console. Its id is kept in a file, valid in our PID namespace."""

    def __init__(self, world: Path, name: str, group: int = 0) -> None:
        self.name = name
        self.log = world / "logs" / f"{name}.log"
        self._group = group
        self._pid_file = world / f"{name}.pid"
        self._console = world / f"{name}.console"
        self._log_start = 0
        self._child: subprocess.Popen[bytes] | None = None

    def start(
        self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None
    ) -> None:
        if not self._console.exists():
            os.mkfifo(self._console)
        # The server holds both ends of its console, so it never reads an end of file.
        with self._console.open("r+b", buffering=0) as console, self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=console,
                stdout=log,
                stderr=log,
                group=self._group,
                start_new_session=True,
            )
        self._pid_file.write_text(str(self._child.pid))

    @property
    def pid(self) -> int:
        return int(self._pid_file.read_text())

    def running(self) -> bool:
        if self._child:
            return self._child.poll() is None
        try:
            status = Path(f"/proc/{self._pid_file.read_text()}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False
        return "zombie" not in status

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.running():
            os.kill(self.pid, how)
        deadline = time.monotonic() + STOP_SECONDS
        while self.running():
            if time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise TimeoutError(f"{self.name} ignored {how.name}")
            time.sleep(0.01)
        self._pid_file.unlink(missing_ok=True)

    def command(self, line: str, until: str) -> str:
        """Type a line at the console, wait for some text in the log, and return what it gained."""
        self._log_start = self.log.stat().st_size
        self._console.write_text(line + "\n")
        self.wait_for_log(until)
        return self._recent_log()

    def wait_for_log(self, text: str, times: int = 1) -> None:
        self.wait_until(lambda: self._recent_log().count(text) >= times, f"log {text!r}")

    def wait_until(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not done():
            if not self.running() or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} did not {what}:\n{self._recent_log()[-2000:]}")
            time.sleep(0.05)

    def _recent_log(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")
