"""One run at a time in a store. The system frees the lock when its holder dies."""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from localjudge.errors import InputError, StoreHeldError
from localjudge.store.database import now


@contextlib.contextmanager
def hold_store(store_path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    real = store_path.resolve()
    if not real.parent.is_dir():
        raise InputError(f"Cannot create {store_path}: there is no folder {store_path.parent}.")
    lock_path, holder_path = (real.with_name(f"{real.name}.{end}") for end in ("lock", "holder"))
    # A "soft" lock, the fallback where the system has none, would outlive a crash.
    lock = FileLock(lock_path, mode=0o600, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise StoreHeldError(
            f"Another run holds {store_path}{_describe(holder_path)}. Try again when it has ended."
        ) from None
    try:
        holder = {"pid": os.getpid(), "host": socket.gethostname(), "since": now()}
        holder_path.write_text(json.dumps(holder), encoding="utf-8")
        yield
    finally:
        with contextlib.suppress(PermissionError):  # on Windows, while a rival is reading it
            holder_path.unlink(missing_ok=True)
        if sys.platform != "win32":  # where filelock removes it
            lock_path.unlink(missing_ok=True)  # safe while held: a rival checks for this
        lock.release()


def _describe(holder_path: Path) -> str:
    with contextlib.suppress(OSError, ValueError, KeyError):
        return ": process {pid} on {host}, since {since}".format(
            **json.loads(holder_path.read_bytes())
        )
    return ""
