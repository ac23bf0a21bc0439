import json
import multiprocessing

import pytest
import torch

from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.io.kitti.directories import KittiDirectory
from octant_cnn.io.kitti.objects import Objects, read_labels
from octant_cnn.metrics.kitti_ap import compute_average_precision
from octant_cnn.metrics.kitti_metric import KittiAveragePrecision


@pytest.fixture(scope="module")
def frames():
    folder = KittiDirectory.find(generate_kitti(12, 24, seed=0))
    labels = [read_labels(folder.get_label_path(frame)) for frame in folder.list_frames()]
    detections = [frame.select(frame.types == "Car") for frame in labels]
    for frame_detections in detections:
        frame_detections.box[::3, 3] += 0.5
        frame_detections.score[:] = 1 / frame_detections.box[:, 5]
    detections[0] = labels[1] = Objects.from_rows()
    return list(zip(range(len(labels)), labels, detections, strict=True))


def compute_metrics(frames, metric=None):
    metric = KittiAveragePrecision() if metric is None else metric
    for frame in frames:
        metric.update(*frame)
    return {key: value.item() for key, value in metric.compute().items()}


def test_keys_hold_the_evaluators_results_as_fractions(frames):
    _, labels, detections = zip(*frames, strict=True)
    expected = compute_average_precision(labels, detections)["Car"]
    metrics = compute_metrics(frames)
    assert 0.1 < metrics["Car/3d/R11/moderate"] < 0.9
    for kind, levels in expected.items():
        for level, recalls in levels.items():
            for recall, percent in recalls.items():
                assert metrics[f"Car/{kind}/{recall}/{level}"] == pytest.approx(percent / 100)
    assert metrics["Cyclist/3d/R40/hard"] == 0


def test_order_padding_casts_and_earlier_epochs_change_nothing(frames):
    metric = KittiAveragePrecision()
    metric.update(99, frames[2][1], frames[3][2])
    metric.reset()
    for frame in frames[:9]:
        metric.update(*frame)
    assert compute_metrics(frames[::-1], metric.to(torch.float16)) == compute_metrics(frames)


def evaluate_on_rank(rank, frames, directory):
    torch.distributed.init_process_group(
        "gloo", init_method=(directory / "store").as_uri(), rank=rank, world_size=3
    )
    shard = [frames[:5], frames[5:], []][rank]
    (directory / f"{rank}.json").write_text(json.dumps(compute_metrics(shard)))
    torch.distributed.destroy_process_group()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_processes_agree_also_when_one_saw_no_frame(frames, tmp_path):
    context = multiprocessing.get_context("fork")
    ranks = [
        context.Process(target=evaluate_on_rank, args=(rank, frames, tmp_path), daemon=True)
        for rank in range(3)
    ]
    for process in ranks:
        process.start()
    for rank, process in enumerate(ranks):
        process.join(timeout=60)
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == compute_metrics(frames)
