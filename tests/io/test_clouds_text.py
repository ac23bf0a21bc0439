import csv
import io

import numpy as np
import pytest

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import delimited, read_cloud, write_labelled

XYZ = [[500000.125, -2.5, 3], [4, 5e-3, 6]]
PLAIN = "x,y,z,label\n500000.125,-2.5,3,7\n4,5e-3,6,2\n"
BODY = PLAIN.partition("\n")[2]
VARIANTS = {
    "commas": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "aligned": "  " + PLAIN.replace(",", "  \t ").replace("\n", " \n  "),
    "comma and space": PLAIN.replace(",", ", "),
    "capitals": PLAIN.upper(),
    "cloudcompare": "//X,Y,Z,scalar_Label\n2\n" + BODY,
    "savetxt": "# x y z label\n" + BODY,
    "units": "Easting (m),Northing [m],Elevation (m),Label\n" + BODY,
    "row of units": "x,y,z,label\nm,m,m,-\n" + BODY,
    "count": "2\n" + BODY.replace(",", " "),
    "two scans": "1\n" + BODY.replace(",", " ").replace("\n", "\n1\n", 1),
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "empty rows": "\n" + PLAIN.replace("\n", "\n,,,\n\n"),
    "title": "Survey 12 03 2024,,,\n\n" + PLAIN,
    "title alone": "Quarry, north\n" + BODY,
    "no header": BODY.rstrip(),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'x,y,z,label\n"500000,125","-2,5",3,7\n4,"0,005",6,2\n',
    "quotes": "\n".join('"' + row.replace(",", '","') + '"' for row in PLAIN.split()),
    "trailing delimiter": PLAIN.replace("\n", ",\n"),
    "trailing delimiter in rows": "x,y,z,label\n" + BODY.replace("\n", ",\n"),
    "trailing delimiter alone": BODY.replace("\n", ",\n"),
    "other order, words": 'id,label,y,x,z\n"P1, old",7,-2.5,500000.125,3\nP2,2,5e-3,4,6\n',
    "index": ",x,y,z,label\n0,500000.125,-2.5,3,7\n1,4,5e-3,6,2\n",
}


def write_and_read(tmp_path, text, name="scan.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_cloud(tmp_path / name, **options)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("chunk_size", [10, 1000])
def test_text_variants_are_read_and_labelled(tmp_path, monkeypatch, variant, chunk_size):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTER_COUNT", chunk_size)
    cloud = write_and_read(tmp_path, VARIANTS[variant])
    assert (cloud.xyz.tolist(), cloud.labels().tolist()) == (XYZ, [7, 2])
    write_labelled(cloud, tmp_path / "out.txt", np.array([-1, 9]), np.array([0, 0.75]))
    labelled = read_cloud(tmp_path / "out.txt")
    assert labelled.xyz.tolist() == XYZ
    added = labelled.stack_channels(["original_label", "label", "confidence"])
    assert added.tolist() == [[7, -1, 0], [2, 9, 0.75]]


def test_labelling_preserves_original_rows(tmp_path):
    cloud = write_and_read(tmp_path, "Site 4\nId;X;Y;Z\nP1;1,500;2,0;3\n\nP2;;;\n", "scan.csv")
    write_labelled(cloud, tmp_path / "out.csv", np.array([6, -1]), np.array([0.5, 0]))
    assert (tmp_path / "out.csv").read_text() == (
        "Site 4\nId;X;Y;Z;label;confidence\nP1;1,500;2,0;3;6;0,5\n\nP2;;;;-1;0,0\n"
    )


@pytest.mark.parametrize("variant", ["decimal commas", "quoted decimal commas"])
def test_added_heights_follow_the_decimal_separator(tmp_path, variant):
    cloud, target = write_and_read(tmp_path, VARIANTS[variant]), tmp_path / "out.txt"
    heights = np.array([1.125, 0.5])
    write_labelled(cloud, target, np.array([6, 2]), np.ones(2), height_above_ground=heights)
    assert read_cloud(target).channel("height_above_ground").tolist() == [1.125, 0.5]


def test_points_without_coordinates_keep_their_index(tmp_path):
    cloud = write_and_read(
        tmp_path, "x,y,z,label\n#N/A,#N/A,#N/A,\n#DIV/0!,NaN,nan,1\n1,2,3,4\n,,,5\n"
    )
    assert cloud.finite.tolist() == [False, False, True, False]
    assert cloud.labels().tolist() == [-1, 1, 4, 5]


def test_pts_uses_its_standard_columns(tmp_path):
    cloud = write_and_read(tmp_path, "1\n1 2 3 40 50 60 7\n", "scan.pts")
    assert cloud.channel_names == ("intensity", "red", "green", "blue")
    assert not cloud.notes


def test_columns_argument_applies_without_a_valid_header(tmp_path):
    cloud = write_and_read(tmp_path, "a,b,c,d\n" + BODY, columns="y,x,z,intensity")
    assert cloud.xyz[1].tolist() == [5e-3, 4, 6]
    assert write_and_read(tmp_path, PLAIN, columns="y,x,z,intensity").xyz.tolist() == XYZ
    with pytest.raises(InputError, match="has 4 columns, but columns= names 3"):
        write_and_read(tmp_path, BODY, columns="x,y,z")


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".npy", ".npz", ".h5"])
def test_class_names_are_read_and_written(tmp_path, suffix):
    cloud = write_and_read(
        tmp_path, 'x,y,z,label\n1,2,3,tree\n4,5,6,\n7,8,9,"low, wet"\n', "scan.csv"
    )
    assert (cloud.list_label_names(), cloud.labels().tolist()) == (["low, wet", "tree"], [1, -1, 0])
    names, target = {4: 'a "b", c', 5: "Bäume"}, tmp_path / f"out{suffix}"
    write_labelled(cloud, target, np.array([5, 4, -1]), np.ones(3), label_names=names)
    labelled = read_cloud(target)
    assert (labelled.list_label_names(), labelled.labels().tolist()) == (
        ["Bäume", names[4]],
        [0, 1, -1],
    )


def test_class_name_is_escaped_for_spreadsheets(tmp_path):
    cloud, target = write_and_read(tmp_path, "x,y,z\n1,2,3\n", "scan.csv"), tmp_path / "out.csv"
    write_labelled(cloud, target, np.array([0]), np.ones(1), label_names={0: "=1+1"})
    assert target.read_text().splitlines()[1] == "1,2,3,'=1+1,1.0"


@pytest.mark.parametrize("chunk_size", [1000, 100_000])
def test_text_may_first_appear_below_the_sampled_rows(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTER_COUNT", chunk_size)
    unlabelled_rows = "".join(f"{index},{index},2,3,\n" for index in range(400))
    text = f"id,x,y,z,label\n{unlabelled_rows}CP1,400,2,3,kerb\n{unlabelled_rows}"
    cloud = write_and_read(tmp_path, text)
    assert cloud.xyz[:, 0].tolist() == [*range(401), *range(400)]
    assert cloud.list_label_names() == ["kerb"]
    assert cloud.labels().tolist() == [-1] * 400 + [0] + [-1] * 400
    with pytest.raises(InputError, match="'id' holds text such as 'CP1'"):
        cloud.channel("id")
    with pytest.raises(InputError, match=r"line 402: expected a number like 1234\.5 in column 1"):
        write_and_read(tmp_path, text.replace("CP1", "1'000"))


def test_mixed_label_codes_and_names_are_rejected(tmp_path):
    with pytest.raises(InputError, match="both numbers and text, such as '2' and '2x'"):
        write_and_read(tmp_path, "x y z label\n1 2 3 2\n4 5 6 2x\n").labels()


def test_a_quoted_cell_may_have_line_breaks(tmp_path):
    text = 'x,y,z,"field\nnote"\n1,2,3,"a ""b""\n\n9,9,9,c"\n4,5,6,6" pipe\n7,8,9,2" pipe\n'
    cloud = write_and_read(tmp_path, text, "scan.csv")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    write_labelled(cloud, tmp_path / "out.csv", np.array([1, 2, 3]), np.ones(3))
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[:4] for row in csv.reader(file)] == list(csv.reader(io.StringIO(text)))
    with pytest.raises(InputError, match="line 8: expected 4 values"):
        write_and_read(tmp_path, text + "1,2\n", "scan.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_file_requires_encoding_argument(tmp_path, encoding):
    name = "tree" if encoding == "utf-16-le" else "Bäume"  # ASCII in UTF-16 is valid UTF-8
    (path := tmp_path / "scan.txt").write_text(f"x;y;z;label\n1;2;3;{name}\n", encoding)
    with pytest.raises(InputError, match=r"is not UTF-8 text.*encoding="):
        read_cloud(path)
    cloud = read_cloud(path, encoding=encoding)
    assert cloud.list_label_names() == [name]
    write_labelled(cloud, tmp_path / "out.txt", np.array([4]), np.ones(1))
    assert f"3;{name};4;" in (tmp_path / "out.txt").read_text(encoding)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n \n", "is empty"),
        ("x,y,z\n", "holds no points"),
        ("chair\ntable\n", "holds no points"),
        ("1 2\n3 4\n", "needs columns for x, y and z"),
        (PLAIN + "1,2", "line 4: expected 4 values, found 2.*truncated"),
        (PLAIN + "1", "line 4: expected 4 values, found 1.*truncated"),
        (PLAIN + "1,2,3,4,5", "line 4: expected 4 values, found 5"),
        (PLAIN + "1,oops,3,4", "line 4: expected a number like 1234.5 in column 2, found 'oops'"),
        ("1 oops 3\n4 5 6\n", "line 1: expected a number"),
        ("x;y;z\n1,5;2;3\n1.234;2;3", "line 3: expected a number like 1234,5 in column 1"),
        ("x;y;z\n1.000,5;2.000,5;3.000,5\n1;2;3", "line 2: expected a number"),
        ("1'000.5 2'000.5 3'000.5 7\n1 2 3", "line 1: expected a number"),
        ('x,y,z\n"1,000.5","2,000.5","3,000.5"', "line 2: expected a number"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: has 6 values, but the header names 3"),
        ("lat,lon,alt,kind\n" + BODY, "line 1: the header .* does not name x, y and z"),
        ("3\n" + BODY, "declares 3 points, but the file holds at most 2"),
        ("99999999999\n" + BODY, "declares 99,999,999,999 points"),
    ],
)
def test_malformed_table_error_names_file_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"scan\.txt.*{cause}"):
        write_and_read(tmp_path, text)
