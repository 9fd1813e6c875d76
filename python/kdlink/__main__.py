"""The `kdlink` command, which is the Rust program run inside Python."""

import signal
import sys

from . import _native


def main(name: str | None = None) -> int:
    """Run the program. By default it keeps the name it was started by, since `ld.lld` makes it a linker."""
    # Python's handler only sets a flag, which nothing would read until the program had ended.
    # If the parent had the signal ignored, Python installed no handler and it stays ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Bytes that are not UTF-8 are surrogates in `sys.argv`, and the native module turns them back.
    return _native.main([name or sys.argv[0], *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main("kdlink"))
