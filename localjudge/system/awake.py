"""Keep the machine from sleeping during a run, and keep time if it sleeps anyway."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

SYSTEMD = Path("/run/systemd/system")
"""Exists if systemd is running."""

_ES_CONTINUOUS, _ES_SYSTEM_REQUIRED = 0x80000000, 0x1


@contextmanager
def keep_awake() -> Iterator[None]:
    """Ask the system not to sleep for idleness inside this block. It may decline, silently."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            set_state = ctypes.WinDLL("kernel32").SetThreadExecutionState
            set_state.argtypes, set_state.restype = [ctypes.c_uint32], ctypes.c_uint32
            before = set_state(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED)
            stack.callback(set_state, before | _ES_CONTINUOUS)
        for command in _inhibitors():
            with suppress(OSError):
                # `cat` ends when its input does, so even our being killed releases the hold.
                process = subprocess.Popen(
                    [*command, "cat"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"PATH": os.environ.get("PATH", os.defpath)},  # so, only the local D-Bus
                    start_new_session=True,  # with no terminal, it cannot ask for a password
                )
                stack.enter_context(process)
                stack.callback(process.kill)
        yield


def _inhibitors() -> list[list[str]]:
    """Return commands that each hold off sleep while a program, to be appended, runs."""
    if sys.platform == "darwin":
        return [["/usr/bin/caffeinate", "-i"]]
    # Desktops suspend in spite of an idle lock, and a job with no session may get only that one.
    kinds = ("idle", "sleep") if SYSTEMD.is_dir() else ()
    return [
        ["systemd-inhibit", f"--what={kind}", "--who=localjudge", "--why=Grading"] for kind in kinds
    ]


def wall_clock() -> float:
    """Return time.monotonic, plus the time asleep that it leaves out. For deadlines."""
    return time.monotonic() + round(_seconds_asleep() - _ASLEEP_AT_START)


def _seconds_asleep() -> float:
    if sys.platform == "linux":
        asleep = time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
    elif sys.platform == "darwin":
        awake = time.clock_gettime(time.CLOCK_UPTIME_RAW)
        asleep = time.clock_gettime(time.CLOCK_MONOTONIC_RAW) - awake
    else:
        asleep = 0.0  # Windows' monotonic clock runs on through a sleep
    return asleep


_ASLEEP_AT_START = _seconds_asleep()


class Stopwatch:
    """Times work that reports often. A long silence is a sleep or a pause, and is left out."""

    def __init__(self, longest_silence: float) -> None:
        self._longest_silence = longest_silence
        self._last_reading = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        """Return the seconds of work so far."""
        now = time.monotonic()
        if now - self._last_reading <= self._longest_silence:
            self._seconds += now - self._last_reading
        self._last_reading = now
        return self._seconds
