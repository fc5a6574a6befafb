"""Child processes and waiting, for tests that run real servers."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time

import pytest

from trimtab.streams.local.servers import free_port

__all__ = ["Child", "free_port", "missing", "spawn", "trimtab", "wait_until"]


def missing(what_to_install):
    """Skip the test for want of a program. CI sets TRIMTAB_TEST_NO_SKIP=1, and then it fails."""
    if os.environ.get("TRIMTAB_TEST_NO_SKIP") == "1":
        pytest.fail(what_to_install, pytrace=False)
    pytest.skip(what_to_install)


def wait_until(condition, what="the condition", timeout=90.0, interval=0.05):
    """Give the first true value of `condition()`. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if outcome := condition():
                return outcome
        except OSError as error:
            outcome = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}; last saw {outcome!r}")
        time.sleep(interval)


def trimtab(*arguments):
    """The command line that runs `trimtab` from this interpreter."""
    return [sys.executable, "-m", "trimtab", *map(str, arguments)]


class Child:
    """A process whose output is kept. `env` adds to this process's variables."""

    def __init__(self, command, env=None, cwd=None):
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the child)
        self.process = subprocess.Popen(
            [str(part) for part in command],
            env={**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.output())  # pytest shows it if the test failed
        self._output.close()

    def output(self):
        """Standard output and error so far."""
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def running(self):
        return self.process.poll() is None

    def wait_for(self, condition, what="the condition", timeout=90.0):
        """Like `wait_until`, but fails at once, with its output, if the process exits."""

        def check():
            running = self.running()
            try:
                outcome = condition()
            except OSError:
                outcome = None
            assert outcome or running, f"exited while waiting for {what}:\n{self.output()}"
            return outcome

        return wait_until(check, what, timeout)

    def wait_for_output(self, text, timeout=90.0):
        self.wait_for(lambda: text in self.output(), repr(text), timeout)

    def wait(self, timeout=90.0):
        """Wait for it to exit by itself, and give its exit code."""
        return self.process.wait(timeout)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """`kill -9`."""
        self.process.kill()
        self.process.wait()

    def stop(self, timeout=40.0):
        """Ask it to stop, kill it if it does not, and give its exit code."""
        self.thaw()
        self.process.terminate()
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
        return self.process.returncode


@pytest.fixture
def spawn():
    """`spawn(command, env=..., cwd=...)` starts a Child that is stopped when the test ends."""
    with contextlib.ExitStack() as children:
        yield lambda *arguments, **options: children.enter_context(Child(*arguments, **options))
