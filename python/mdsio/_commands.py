"""The entry points of `mds` and `mds-merge-index`, which run the C++ commands."""

import signal
import sys
from collections.abc import Callable

from . import _cli


def _run(program: Callable[[list[str]], int]) -> int:
    # Ending at any moment is safe, so Ctrl-C acts as it does on the plain executables.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return program(sys.argv[1:])


def mds() -> int:
    return _run(_cli.run_mds)


def merge_index() -> int:
    return _run(_cli.run_merge_index)
