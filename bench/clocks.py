"""Read the user plus system time of other processes."""

import resource
import time


def children_cpu_ns() -> float:
    """Of those that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def process_cpu_ns(pid: int) -> float:
    return time.clock_gettime_ns(~pid << 3 | 2)  # What clock_getcpuclockid() gives on Linux.
