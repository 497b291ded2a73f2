"""The limits of a converter's process on each system, and what its exit code says about them."""

import contextlib
import signal
import sys

CPU_SECONDS = 60
MEMORY_BYTES = 2**30

if sys.platform == "win32":
    # These are ERROR_NOT_ENOUGH_QUOTA and STATUS_QUOTA_EXCEEDED.
    OUT_OF_TIME = frozenset({1816, 0xC0000044})
    # These are abort(), a breakpoint, a bad access, no memory, a bad instruction, a full stack and a failed check.
    CRASHED = frozenset({3, 0x80000003, 0xC0000005, 0xC0000017, 0xC000001D, 0xC00000FD, 0xC0000409})
    TICKS_PER_SECOND = 10**7

    def confine() -> None:
        """Limits time and memory, and allows no further process. Windows has no limit on opening files."""
        import win32api
        import win32job

        job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["ProcessMemoryLimit"] = MEMORY_BYTES
        limits["BasicLimitInformation"] |= {
            "PerProcessUserTimeLimit": CPU_SECONDS * TICKS_PER_SECOND,
            "ActiveProcessLimit": 1,
            "LimitFlags": win32job.JOB_OBJECT_LIMIT_PROCESS_TIME
            | win32job.JOB_OBJECT_LIMIT_PROCESS_MEMORY
            | win32job.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
            | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,  # A crash would otherwise wait in a dialog.
        }
        win32job.SetInformationJobObject(job, kind, limits)
        win32job.AssignProcessToJobObject(job, win32api.GetCurrentProcess())  # The job lasts as long as its process.

else:
    import resource

    OUT_OF_TIME = frozenset({-signal.SIGXCPU})
    CRASHED = frozenset({-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGTRAP, -signal.SIGILL, -signal.SIGBUS})

    def confine() -> None:
        """Limits time and memory. Without new descriptors, the process can open no file and no connection."""
        limits = {
            resource.RLIMIT_CPU: (CPU_SECONDS, CPU_SECONDS + 5),
            resource.RLIMIT_AS: (MEMORY_BYTES, MEMORY_BYTES),
            resource.RLIMIT_CORE: (0, 0),
            resource.RLIMIT_FSIZE: (0, 0),
            resource.RLIMIT_NPROC: (0, 0),
            resource.RLIMIT_NOFILE: (0, 0),
        }
        for name, limit in limits.items():
            with contextlib.suppress(ValueError):  # The limit is lower already, or macOS does not have it.
                resource.setrlimit(name, limit)
