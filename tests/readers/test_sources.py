"""What is refused before any reader parses it, and logs whose records were wrapped."""

import gzip
import textwrap

import pytest

from explorer import InputError, read_shapes
from explorer.readers.source import MIB, Source
from tests.paths import DATA


def test_a_gzip_file_of_many_members_past_the_limit_is_refused(tmp_path):
    members = [gzip.compress(bytes(16 * MIB), mtime=time) for time in (1, 2)]
    (path := tmp_path / "many.gz").write_bytes(b"".join(members) * 2 + gzip.compress(b"end"))
    with pytest.raises(InputError, match="larger unpacked than 48 MiB"), Source(path).open(48 * MIB, "a test") as file:
        file.read()


def test_the_members_of_a_gzip_file_within_the_limit_are_one_text(tmp_path):
    (path := tmp_path / "many.gz").write_bytes(gzip.compress(b"m,n,k\n") + gzip.compress(b"1,2,3\n") * 500)
    assert list(read_shapes(path)["count"]) == [500]


def log_lines(name):
    return gzip.decompress((DATA / "logs" / name).read_bytes()).decode().splitlines()


def told(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    try:
        return " ".join(read_shapes(path).attrs["notes"])
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("width", [72, 80, 120])
@pytest.mark.parametrize("name", ["calls_lt2.log.gz", "calls_api.log.gz", "model_lt_mask16.log.gz"])
def test_log_records_that_are_wrapped_are_named_as_the_cause(tmp_path, name, width):
    lines = log_lines(name)
    at_words = [part for line in lines for part in textwrap.wrap(line, width)]
    anywhere = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
    for wrapped in (at_words, anywhere):
        assert "wrapped over several lines" in told(tmp_path / "log", wrapped)


def test_a_programs_own_lines_between_records_are_no_wrapping(tmp_path):
    lines = [each for line in log_lines("calls_lt2.log.gz") for each in (line, "step=1 loss=[0.5]")]
    assert "wrapped" not in told(tmp_path / "log", lines)
