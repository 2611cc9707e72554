"""The CPUs and memory that this process may really use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

OWN_CGROUPS = Path("/proc/self/cgroup")
MOUNTS = Path("/proc/self/mountinfo")


def _mounts(controller: str) -> Iterator[tuple[Path, Path]]:
    """Where this controller of version 1, or for "" version 2, is mounted, and the group seen there."""
    for line in os.fsdecode(MOUNTS.read_bytes()).splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.split()[0], filesystem.split()[-1].split(",")
        if (kind == "cgroup" and controller in options) or (kind == "cgroup2" and not controller):
            group, folder = (Path(field.replace(r"\040", " ")) for field in mount.split()[3:5])
            yield folder, group


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control groups and their ancestors, any of which may hold a limit."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            for mount, top in _mounts(controller if controllers else ""):
                own = Path(group).relative_to(top) if Path(group).is_relative_to(top) else Path()
                yield from (mount / folder for folder in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files; none if one is absent or says "max"."""
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []


@cache
def _cpu_quota() -> float:
    quotas = (
        _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for folder in _cgroup_folders("cpu")
    )
    return min((quota[0] / quota[1] for quota in quotas if quota and quota[0] > 0), default=math.inf)


def usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(allowed, _cpu_quota())))


@cache
def usable_memory() -> float:
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes")
    return min(limit for limit in limits if limit > 0)


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once a job that could only end in swapping or a kill."""
    if n_bytes > usable_memory():
        raise ValueError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB of memory, "
            f"but this process may use {usable_memory() / 1e9:,.1f} GB"
        )
