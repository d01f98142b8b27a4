"""The cores and memory that this process may really use, inside a container too."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

# What the system itself is taken to keep, however hard it is pressed.
_SYSTEM_BYTES = 1_500_000_000
# macOS keeps little free: it fills memory with what it can compress or drop when asked.
_MAC_EASY_SHARE = 2 / 3


@dataclass(frozen=True, kw_only=True)
class Memory:
    free: int
    """Bytes that can be had with no harm to other programs."""
    most: int
    """Bytes that can be had if the system compresses or swaps out the others."""


def usable_cores() -> int:
    """Physical cores, capped by CPU affinity and cgroup quota.

    llama.cpp's threads wait for each other after every operation, so one too many slows all.
    """
    limits = [_physical_cores(), *_cpu_quotas()]
    if hasattr(psutil.Process, "cpu_affinity"):
        limits.append(len(psutil.Process().cpu_affinity()))
    return max(1, min(limits))


def memory() -> Memory:
    """Return the memory that this process can have now."""
    found = psutil.virtual_memory()
    return memory_from(
        sys.platform,
        total=found.total,
        available=found.available,
        wired=getattr(found, "wired", 0),
        free_swap=_free_swap(),
        limit=min(_memory_headroom(), default=None),
    )


def memory_from(
    system: str,
    *,
    total: int,
    available: int,
    wired: int = 0,
    free_swap: int = 0,
    limit: int | None = None,
) -> Memory:
    """Return what a system with these readings can give. `limit` is a cgroup's, and is hard."""
    most = total - max(wired, _SYSTEM_BYTES)
    if system not in ("darwin", "win32"):  # those two compress, and their swap grows as needed
        most = min(most, available + free_swap)
    most, free = max(most, available), available
    if system == "darwin":
        free = max(available, min(int(total * _MAC_EASY_SHARE), most))
    if limit is not None:
        free, most = min(free, limit), min(most, limit)
    return Memory(free=free, most=most)


def _free_swap() -> int:
    # psutil.swap_memory warns in a container that hides /proc/vmstat.
    words = _words(Path("/proc/meminfo"))
    return int(words[words.index("SwapFree:") + 1]) * 1024 if "SwapFree:" in words else 0


def _physical_cores() -> int:
    if sys.platform == "darwin":  # efficiency cores would hold the fast ones back
        command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
        answer = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if answer.isdigit():
            return int(answer)
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


def _cpu_quotas() -> Iterator[int]:
    for group in _cgroups("cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdigit():
            yield math.ceil(int(quota[0]) / int(quota[1]))


def _memory_headroom() -> Iterator[int]:
    for group in _cgroups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group / "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=False))
            # File pages give way under pressure, so only anonymous memory counts as taken.
            yield int(limit[0]) - int(usage.get("anon") or usage.get("total_rss") or 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors: a limit on any of them applies."""
    for line in _words(OWN_CGROUPS):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                yield CGROUP_ROOT / controllers / folder


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
