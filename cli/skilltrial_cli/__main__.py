"""The program's start and end, which are a good part of a short command."""

import _thread
import atexit
import gc
import sys
import threading

from skilltrial_cli.exit_codes import EXIT_INTERRUPTED


def start() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    try:
        _start()
    except KeyboardInterrupt:  # It came while modules were being imported.
        sys.exit(EXIT_INTERRUPTED)


def _repeat_lost_interrupt(failure: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that comes while a finalizer runs, as happens in every collection and import."""
    if failure.exc_type is KeyboardInterrupt:
        repeat = threading.Timer(0.05, _thread.interrupt_main)  # Raised in this hook, it would be dropped again.
        repeat.daemon = True
        repeat.start()
    else:
        sys.__unraisablehook__(failure)


def _scans_for_secrets_soon(words: list[str]) -> bool:
    is_about_cases = any(word.partition("=")[0] in ("--case", "--failed", "--arm") for word in words)
    return words[:1] in (["validate"], ["report"]) or (words[:1] in (["run"], ["show"]) and is_about_cases)


def _start() -> None:
    if _scans_for_secrets_soon(sys.argv[1:]):
        from skilltrial.checks.secret_rules import scanner

        threading.Thread(target=scanner).start()  # its rules load while all else is imported
    gc.set_threshold(20_000)  # Imports and plans make many lasting objects, which Python would search over and over.
    if sys.argv[1:2] in (["plan"], ["report"]):  # These leave hardly any cycles behind.
        gc.disable()
    atexit.register(gc.freeze)  # or Python searches every object for cycles on its way out
    from skilltrial_cli.main import main

    main()


if __name__ == "__main__":
    start()
