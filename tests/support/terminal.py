"""A command in a real pseudo-terminal, which is its controlling terminal as at a login."""

import os
import pty
import re
import select
import subprocess
import sys
import time
from contextlib import suppress

# A test may run with SIGINT ignored, and the command would inherit that.
_TAKE_TERMINAL = (
    "import os, signal, sys; os.login_tty(0); signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.execvp(sys.argv[1], sys.argv[1:])"
)
CTRL_C, CTRL_D = "\x03", "\x04"


class Terminal:
    def __init__(self, command, env, timeout=120):
        self._master, slave = pty.openpty()
        self._timeout, self._shown, self._matched = timeout, b"", 0
        words = [sys.executable, "-c", _TAKE_TERMINAL, *map(str, command)]
        self.process = subprocess.Popen(words, env=env, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)  # As closing a window does, this sends SIGHUP.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()

    @property
    def screen(self):
        """All that has been shown so far."""
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, pattern):
        """Wait for a regular expression to show after the last one that was expected."""
        deadline = time.monotonic() + self._timeout
        while not (found := re.compile(pattern).search(self.screen, self._matched)):
            assert self._read(deadline), f"it ended without {pattern!r}:\n{self.screen}"
        self._matched = found.end()
        return found

    def send(self, text):
        os.write(self._master, text.encode())

    def wait(self):
        """The exit status, as a shell reports it."""
        deadline = time.monotonic() + self._timeout
        while self._read(deadline):
            pass
        code = self.process.wait(self._timeout)
        return code if code >= 0 else 128 - code

    def _read(self, deadline):
        """False once nothing has the terminal open."""
        ready = select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]
        assert ready, f"it shows nothing more after:\n{self.screen}"
        try:
            data = os.read(self._master, 65536)
        except OSError:
            return False
        self._shown += data
        return bool(data)
