import numpy as np

from octant_cnn.data import cache
from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.io.source_code import hash_package


def test_records_of_any_size_round_trip(tmp_path):
    records = [Record({"xyz": np.full((n, 3), n, np.float32)}, {"n": n}) for n in (2, 0, 5)]
    cached = get_or_build_arrays("records", str(tmp_path), [], records)
    np.testing.assert_equal(list(cached), records)
    assert cached.starts["xyz"].tolist() == [0, 2, 2, 7]


def test_entry_is_rebuilt_when_its_code_changes(tmp_path, monkeypatch):
    module = tmp_path / "convert.py"
    monkeypatch.setattr(cache, "_BUILDER_PATHS", [module])
    monkeypatch.setenv("OCTANT_CACHE", str(tmp_path / "cache"))

    def read_entry(source):
        module.write_text(source)
        hash_package.cache_clear()
        return get_or_build_arrays("records", 0, [], [Record({}, source)]).metadata[0]

    assert read_entry("scale = 1") == "scale = 1"
    assert read_entry("scale = 1  # a comment") == "scale = 1"
    assert read_entry("scale = 2") == "scale = 2"
    assert read_entry("scale = 3") == "scale = 3"
    assert len(list(tmp_path.glob("cache/records/*/*/index.json"))) == 2
