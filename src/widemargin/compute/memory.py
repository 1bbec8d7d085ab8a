"""How much memory this process may use."""

import contextlib
import math
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

import psutil


@cache
def memory_limit() -> int:
    """Return the least of the machine's memory, the cgroup limits and `ulimit -v`, in bytes.

    These are limits, not what happens to be free, so the answer is the same on every run.
    """
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits += cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return int(min(limit for limit in [*limits, address_space_limit()] if limit > 0))


def address_space_limit() -> float:
    """Return `ulimit -v` in bytes, which also counts memory that is reserved but never used."""
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if sys.platform == "linux" else -1
    return float(limit) if limit > 0 else math.inf


def cgroup_limits(membership: Path, mount: Path) -> Iterator[int]:
    """Yield the memory limits of the cgroups that `membership` lists, and of all above them.

    Each line of that file is "number:controllers:path", where version 2 names no controller.
    A container may see its own cgroup as the root of `mount`, which is therefore always read.
    """
    lines = ["0::/", "0:memory:/"]
    with contextlib.suppress(OSError):
        lines += membership.read_text().splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name = mount, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = mount / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                yield int((root / folder / name).read_text())
