"""Other programs to compare with, each run as a process: python benchmarks/peers.py copy|open3d IN OUT"""

import sys

import laspy
import numpy as np

CHUNK_POINTS = 1_000_000


def copy(source: str, destination: str) -> None:
    """Read and write every point with laspy and lazrs, and do nothing else."""
    with laspy.open(source) as reader, laspy.open(destination, "w", header=reader.header) as writer:
        for points in reader.chunk_iterator(CHUNK_POINTS):
            writer.write_points(points)


def open3d(source: str, destination: str) -> None:
    """Open3D-ML's RandLA-Net on the CPU. Its weights are random, which does not change its time."""
    import open3d.ml.torch as ml

    las = laspy.read(source)
    network = ml.models.RandLANet(num_classes=9, ignored_label_inds=[], in_channels=3, grid_size=0.25, augment={})
    pipeline = ml.pipelines.SemanticSegmentation(
        network, device="cpu", batch_size=1, main_log_dir=f"{destination}.logs"
    )
    cloud = {
        "point": (las.xyz - las.xyz.mean(axis=0)).astype(np.float32),
        "feat": None,
        "label": np.zeros(len(las.points), np.int32),
    }
    las.classification = pipeline.run_inference(cloud)["predict_labels"]
    las.write(destination)


if __name__ == "__main__":
    name, source, destination = sys.argv[1:]
    programs = {"copy": copy, "open3d": open3d}
    programs[name](source, destination)
