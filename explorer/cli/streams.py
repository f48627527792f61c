"""Standard streams that lose nothing in silence.

Unbuffered, Python drops what a short write leaves over, and typer and rich both turn a closed pipe into status 1.
SIGPIPE itself stays ignored: it would also end explorer when the GPU worker dies, and before any clean-up.
"""

import io
import sys
from typing import Any


class StreamError(OSError):
    """An OSError for those who may ignore one, but without the errno that typer and rich act on."""

    @property
    def is_closed_pipe(self) -> bool:
        return isinstance(self.__cause__, BrokenPipeError)


class _Descriptor(io.FileIO):
    """A descriptor that fails only once, or Python's last flush would change the exit status."""

    _has_failed = False

    def write(self, data: Any, /) -> int:
        if self._has_failed:
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self._has_failed = True
            raise StreamError(f"cannot write the output: {error.strerror}") from error


def guard_streams() -> None:
    for name, errors in (("stdout", "replace"), ("stderr", "backslashreplace")):  # µ and × where the locale has neither
        if isinstance(old := getattr(sys, name), io.TextIOWrapper):
            file = io.BufferedWriter(_Descriptor(old.fileno(), "w", closefd=False))
            by_line = bool(old.line_buffering or old.write_through)
            setattr(sys, name, io.TextIOWrapper(file, old.encoding, errors, line_buffering=by_line))
