import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from octant_cnn.data import modelnet40, shapenetpart
from octant_cnn.data.modelnet40 import load_modelnet40
from octant_cnn.data.shapenetpart import load_shapenetpart
from octant_cnn.errors import InputError
from tests.data import layouts

ARCHIVE = "modelnet40_ply_hdf5_2048.zip"


def build_zip_archive(write, staging_directory):
    write(staging_directory / "content" / "release")
    return Path(
        shutil.make_archive(staging_directory / "archive", "zip", staging_directory / "content")
    ).read_bytes()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with ModelNet40 at /good, which stands in for every real address."""
    archive = build_zip_archive(layouts.write_modelnet_hdf5, tmp_path / "modelnet")
    files, requests = {"/good": archive, "/altered": archive + b"x"}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    def use(*paths, reader=modelnet40):
        urls = tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in paths)
        checksum = hashlib.sha256(files["/good"]).hexdigest()
        monkeypatch.setattr(
            reader, "DOWNLOAD_SPEC", replace(reader.DOWNLOAD_SPEC, mirrors=urls, sha256=checksum)
        )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use("/good")
        use("/good", reader=shapenetpart)
        monkeypatch.delenv("OCTANT_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("OCTANT_CACHE", str(tmp_path / "cache"))
        yield SimpleNamespace(use=use, requests=requests, files=files, archive=archive)
        server.shutdown()


def test_download_skips_bad_mirrors_and_happens_once(mirror, tmp_path):
    mirror.use("/gone", "/altered", "/good")
    root = tmp_path / "data" / "modelnet40"
    assert len(load_modelnet40(root).train) == len(load_modelnet40(root).train) == 6
    assert mirror.requests == ["/gone", "/altered", "/good"]
    assert [path.name for path in root.iterdir()] == ["modelnet40_ply_hdf5_2048"]
    assert not list((tmp_path / "cache").rglob("*.zip"))


def test_shapenetpart_downloads(mirror, tmp_path):
    mirror.files["/good"] = build_zip_archive(
        lambda directory: layouts.write_shapenetpart_text(directory, normals=True),
        tmp_path / "parts",
    )
    mirror.use("/good", reader=shapenetpart)
    assert len(load_shapenetpart(tmp_path / "root").test) == 4


def test_failure_gives_each_cause_and_leaves_nothing(mirror, tmp_path):
    mirror.use("/gone", "/altered")
    message = r"(?s)/gone: HTTP 404.*/altered: the checksum.*shape_names\.txt.*dataset=demo"
    with pytest.raises(InputError, match=message):
        load_modelnet40(tmp_path / "root")
    assert not (tmp_path / "root").exists()


@pytest.mark.parametrize(
    ("load", "expected"), [(load_modelnet40, "ply_data_"), (load_shapenetpart, "points_label")]
)
def test_offline_sends_no_request(mirror, tmp_path, monkeypatch, load, expected):
    monkeypatch.setenv("OCTANT_OFFLINE", "1")
    with pytest.raises(InputError, match=f"(?s)OCTANT_OFFLINE.*{expected}.*dataset=demo"):
        load(tmp_path / "root")
    assert not mirror.requests


@pytest.mark.parametrize("location", ["data", "data/root"])
def test_archive_on_disk_is_unpacked_and_kept(mirror, tmp_path, monkeypatch, location):
    monkeypatch.setenv("OCTANT_OFFLINE", "1")
    (tmp_path / location).mkdir(parents=True)
    (tmp_path / location / ARCHIVE).write_bytes(mirror.archive)
    assert len(load_modelnet40(tmp_path / "data/root").test) == 3
    assert (tmp_path / location / ARCHIVE).read_bytes() == mirror.archive


def test_archive_that_fails_halfway_leaves_no_files(mirror, tmp_path):
    damaged = bytearray(mirror.archive)
    damaged[len(damaged) // 2] ^= 0xFF
    root = tmp_path / "root"
    root.mkdir()
    (root / ARCHIVE).write_bytes(damaged)
    with pytest.raises(InputError, match=r"2048\.zip is truncated or corrupt"):
        load_modelnet40(root)
    assert [path.name for path in root.iterdir()] == [ARCHIVE]


def test_directory_with_other_content_is_not_modified(mirror, tmp_path):
    root = tmp_path / "root"
    layouts.write_lines(root / "thesis.tex", ["mine"])
    with pytest.raises(InputError, match="only into a new or empty directory"):
        load_modelnet40(root)
    assert [path.name for path in root.iterdir()] == ["thesis.tex"]
    assert not mirror.requests
