import numpy as np
import pytest

from octant_cnn.errors import InputError
from octant_cnn.io.table import locate_row, read_table
from octant_cnn.io.text import read_lines


@pytest.fixture
def write_file(tmp_path):
    def write(content):
        path = tmp_path / "table.txt"
        path.write_bytes(content)
        return path

    return write


@pytest.mark.parametrize("fmt", ["%.3f", "%+.6f", "%d", "%.6E", "%.18e"])
def test_read_table_parses_each_number_format_exactly(tmp_path, fmt):
    rng = np.random.default_rng(0)
    path = tmp_path / "table.txt"
    np.savetxt(path, rng.normal(size=(500, 4)) * 10.0 ** rng.integers(-7, 8, (500, 4)), fmt=fmt)
    expected = [list(map(float, line.split())) for line in path.read_text().splitlines()]
    assert read_table(path, 4).tolist() == expected


def test_rows_and_line_numbers_continue_across_chunks(write_file, monkeypatch):
    monkeypatch.setattr("octant_cnn.io.table._CHUNK_LINE_COUNT", 2)
    content = b"1 2\n3 4\n\n\n5\x006\n7 8\n9 10\n"
    assert read_table(write_file(content), 2).ravel().tolist() == list(range(1, 11))
    with pytest.raises(InputError, match="line 8: expected 2 values"):
        read_table(write_file(content + b"11\n"), 2)


@pytest.mark.parametrize(
    "content",
    [
        b"1 2.5 -3\n4 0.5 6",
        b"1 2.5 -3\r4 0.5 6\r",
        b"1,2.5,-3\r\n4,.5,6.\r\n",
        b"\xef\xbb\xbf1\t2.5\t-3\n\n  \n 4,  5e-1, +6 \n\n",
        b"1 2.5 -3\n4 0.500000000000000000000000000 6\n",
    ],
)
def test_read_table_accepts_separator_and_line_end_variants(write_file, content, caplog):
    assert read_table(write_file(content), 3).tolist() == [[1, 2.5, -3], [4, 0.5, 6]]
    assert not caplog.records


@pytest.mark.parametrize(
    "line", [b"2 185\x00187", b"2 185.0\x100000 187", b"2 185 187\x1a", b"2\x1c185 187"]
)
def test_stray_control_bytes_are_repaired_and_logged(write_file, line, caplog):
    path = write_file(b"1 1 1\n\n" + line + b"\n3 3 3\n")
    assert read_table(path, 3).tolist() == [[1, 1, 1], [2, 185, 187], [3, 3, 3]]
    (message,) = caplog.messages
    assert message.startswith(f"{path}, line 3: stray control byte")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 2", "expected 3 values, found 2.*truncated"),
        (b"1 2 3 4", "expected 3 values, found 4"),
        (b"1,5 2,5 3,5", "expected 3 values, found 6"),
        (b"1 nan 3", "NaN"),
        (b"1 1e999 3", "NaN or infinite"),
        (b"x y z", "expected only numbers"),
        (b"1 2-3", "expected only numbers"),
        (b"1 2.0.1 3", "expected only numbers"),
        (b"1 2 -", "expected only numbers"),
        (b"1 2 3e", "expected only numbers"),
    ],
)
def test_malformed_line_error_names_file_and_line(write_file, line, cause):
    with pytest.raises(InputError, match=rf"table\.txt, line 3: {cause}"):
        read_table(write_file(b"1 2 3\n\n" + line), 3)


def test_row_location_counts_blank_lines(write_file):
    path = write_file(b"\n1\n \r\n2\n")
    assert locate_row(path, 1) == f"{path}, line 4"


def test_read_lines_accepts_bom_and_crlf_but_not_utf16(write_file):
    assert read_lines(write_file("\ufeffbed \r\n\r\ncafé\r\n".encode())) == ["bed", "café"]
    with pytest.raises(InputError, match="not UTF-8"):
        read_lines(write_file("bed".encode("utf-16")))


@pytest.mark.parametrize("read", [read_lines, lambda path: read_table(path, 3)])
def test_empty_and_missing_files_are_rejected(write_file, tmp_path, read):
    with pytest.raises(InputError, match=r"table\.txt: is empty"):
        read(write_file(b"\n \n"))
    with pytest.raises(InputError, match=r"absent\.txt: cannot be read"):
        read(tmp_path / "absent.txt")
