"""Errors whose message is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# What reading a stored value raises where the file has been damaged or edited.
NONSENSE = (ValueError, KeyError, IndexError, TypeError, AttributeError, OverflowError, RecursionError)


class ExplorerError(Exception):
    """The work failed. The command line prints the message and exits with `exit_status`."""

    exit_status = 1

    @classmethod
    @contextmanager
    def on_os_error(cls, failure: str) -> Iterator[None]:
        """Turn an OSError into this error, with the system's reason after `failure`."""
        try:
            yield
        except OSError as error:
            raise cls(f"{failure}: {error.strerror}") from error


class InputError(ExplorerError, ValueError):
    """An argument or a file is wrong."""

    exit_status = 2


def cause_of(error: Exception) -> str:
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)


def unknown(what: str, value: object, valid: Iterable[str]) -> InputError:
    """Return the error for a word that is not one of `valid`, with the nearest one if any is near."""
    words = list(valid)
    lowered = {word.lower(): word for word in words}
    nearest = get_close_matches(str(value).lower(), lowered, n=1)
    hint = f"did you mean {lowered[nearest[0]]}? " if nearest else ""
    return InputError(f"unknown {what} {value!r}: {hint}choose from {', '.join(words)}")
