"""Each DataModule alone, without a Trainer or a config."""

import os
import pickle
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler

from octant_cnn import data
from octant_cnn.data import ShapeDataModule, ShapeDataset, Shapes
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.errors import InputError
from tests.data import layouts
from tests.data.terrain import write_tiles


def write_class_directories(root):
    for seed, name in enumerate(["cup/a", "cup/b", "cup/c", "pot/a", "pot/b", "pot/c"]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / name, np.random.default_rng(seed).random((50, 3)))


def link_kitti(root):
    root.symlink_to(generate_kitti(4, 2, seed=0))


SHAPE, PART = {"xyz": (32, 3), "label": ()}, {"xyz": (32, 3), "label": (32,), "category": ()}
BLOCK = {"xyz": (32, 3), "features": (32, 6), "label": (32,)}
TILE = BLOCK | {"features": (32, 21), "weight": (32,)}
FRUSTUM = {"points": (32, 4), "mask": (32,), "center": (3,), "size": (3,)}
FRUSTUM |= dict.fromkeys(("class_index", "heading", "template"), ())
CASES = [
    ("ModelNet40", layouts.write_modelnet_hdf5, SHAPE),
    ("ShapeNetPart", layouts.write_shapenetpart_hdf5, PART),
    ("S3DIS", lambda root: layouts.write_s3dis_rooms(root, density=60), BLOCK),
    ("S3DIS", layouts.write_s3dis_blocks, BLOCK),
    ("Kitti", link_kitti, FRUSTUM),
    ("DirectoryShape", write_class_directories, SHAPE),
    ("DirectoryScan", lambda root: write_tiles(root, "a.las", "b.las", "c.las", side=20), TILE),
    ("SyntheticShape", None, SHAPE),
    ("SyntheticPart", None, PART),
    ("SyntheticScene", None, BLOCK),
    ("SyntheticKitti", None, FRUSTUM),
]


def list_first_batches(datamodule, pass_count):
    loader = datamodule.train_dataloader()
    return [next(iter(loader)) for _ in range(pass_count)]


@pytest.mark.parametrize(("name", "write", "sample_shapes"), CASES, ids=[case[0] for case in CASES])
def test_datamodule_works_alone(tmp_path, name, write, sample_shapes):
    root, datamodule_class = tmp_path / "root", getattr(data, f"{name}DataModule")
    options = {"root": root} if write else {"limit": 2}
    datamodule = datamodule_class(**options, points=32, batch_size=2, val_fraction=0.1)
    if write:
        write(root)  # after the constructor, which must not need the files
    datamodule.prepare_data()
    datamodule.setup("fit")
    info = datamodule.info
    datamodule.setup("test")
    assert datamodule.info is info
    with pytest.raises(ValueError, match="frozen"):
        info.description = ""

    worker_copy = pickle.loads(pickle.dumps(datamodule))
    first, second = list_first_batches(datamodule, 2)
    assert {key: value.shape for key, value in first.items()} == {
        key: (2, *shape) for key, shape in sample_shapes.items()
    }
    assert not all(first[key].equal(second[key]) for key in first)
    torch.testing.assert_close(list_first_batches(worker_copy, 2), [first, second], rtol=0, atol=0)
    assert next(iter(datamodule.val_dataloader()))
    assert all(len(batch["label"]) for batch in datamodule.test_dataloader())
    with pytest.raises(ValueError, match="radius"):
        datamodule_class(radius=1)


class ListDataModule(ShapeDataModule):
    """Shape i has the class i, and the size `sizes[i]`."""

    def __init__(self, sizes, **options):
        super().__init__(**options)
        self.sizes = sizes

    def read(self):
        clouds = [np.random.default_rng(i).random((size, 3)) for i, size in enumerate(self.sizes)]
        shapes = Shapes.from_clouds(clouds, range(len(clouds)))
        return ShapeDataset("Noise", shapes, shapes, [str(index) for index in range(70)])


def test_evaluation_clouds_are_stacked_if_equally_long():
    (equal,), (ragged,) = (ListDataModule(sizes).test_dataloader() for sizes in ([5, 5], [5, 7]))
    assert equal["xyz"].shape == (2, 5, 3)
    assert equal["xyz"].norm(dim=2).amax(dim=1).tolist() == pytest.approx([1, 1])
    assert [cloud.shape for cloud in ragged["xyz"]] == [(5, 3), (7, 3)]


def test_shards_hold_each_shape_once_and_have_equal_lengths():
    datamodule = ListDataModule([4] * 70)
    loaders = [datamodule.build_evaluation_loader("test", rank, 2) for rank in range(2)]
    assert [len(list(loader)) for loader in loaders] == [2, 2]
    labels = torch.cat([batch["label"] for batch in chain(*loaders) if batch])
    assert sorted(labels.tolist()) == list(range(70))
    # Lightning would shard any other sampler again.
    for loader in (*loaders, datamodule.train_dataloader()):
        assert isinstance(loader.sampler, DistributedSampler)


def test_an_epoch_has_each_shape_once_in_a_new_order():
    loader = ListDataModule([4] * 12, batch_size=4, points=4).train_dataloader()
    first, second = (torch.cat([batch["label"] for batch in loader]).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(12))
    assert first != second


def test_default_root_is_under_octant_data():
    assert str(data.S3DISDataModule().root) == os.path.join(os.environ["OCTANT_DATA"], "s3dis")


@pytest.mark.parametrize(
    ("clouds", "category", "parts", "cause"),
    [
        ([np.ones((4, 2))], [0], None, "cloud 0: expected finite"),
        ([np.full((4, 3), np.nan)], [0], None, "cloud 0: expected finite"),
        ([np.ones((4, 3))], [0, 1], None, "got 2 for 1 clouds"),
        ([np.ones((4, 3))], [0], [[0, 1]], "one label for each point"),
        ([np.ones((1, 3))], [0], [[256]], "from 0 to 255"),
    ],
)
def test_bad_shapes_are_rejected(clouds, category, parts, cause):
    with pytest.raises(InputError, match=cause):
        Shapes.from_clouds(clouds, category, parts)


def test_label_without_a_name_is_rejected():
    with pytest.raises(InputError, match="labels from 0 to 69"):
        ListDataModule([4] * 71).setup()


def test_room_label_without_a_name_is_rejected():
    class RoomDataModule(data.SceneDataModule):
        def read(self):
            xyz, colors = np.random.default_rng(0).random((200, 3)), np.zeros((200, 3), np.uint8)
            room, _ = data.Scene.from_points("hall", xyz, colors, np.arange(200) % 3)
            return data.SceneDataset("Rooms", ["floor", "wall"], {1: [room], 5: [room]})

    with pytest.raises(InputError, match="hall: expected labels from 0 to 1"):
        RoomDataModule().setup()


def test_augment_has_no_effect_on_frustums():
    expected, actual = (
        next(iter(data.SyntheticKittiDataModule(limit=2, augment=augment).train_dataloader()))
        for augment in (None, {"point_dropout": 0.5, "jitter": 0.1})
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("device", "workers", "expected"), [("cuda", 1, True), ("cuda", 0, False), ("cpu", 1, False)]
)
def test_prefetched_batches_are_pinned_for_cuda(tmp_path, device, workers, expected):
    write_tiles(tmp_path, "train/a.laz", "test/b.laz", side=25)
    datamodule = data.DirectoryScanDataModule(tmp_path, workers=workers)
    strategy = SimpleNamespace(root_device=torch.device(device))
    datamodule.trainer = SimpleNamespace(strategy=strategy, global_rank=0, world_size=1)
    assert datamodule.train_dataloader().pin_memory == expected
