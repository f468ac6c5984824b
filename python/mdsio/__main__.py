"""`python -m mdsio` is the `mds` command."""

import sys

from ._commands import mds

if __name__ == "__main__":
    sys.exit(mds())
