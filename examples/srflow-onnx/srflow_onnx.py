"""The method ``onnx``: a luma network in place of features, selection and projection.

Wrap a network as a model once, then use it like any other:

    python -m srflow_onnx fsrcnn.onnx fsrcnn.srm --scale 3 --halo 8
    srflow watch incoming --model fsrcnn.srm

The network takes float32 ``(1, 1, height, width)`` from 0 to 1, of any size. It either enlarges
(FSRCNN) or sharpens a bicubic enlargement (SRCNN), and may trim its borders.
"""

from pathlib import Path

import click
import numpy as np

import srflow
from srflow.stages import Bicubic, to_blocks, trim


class Network(srflow.Stage):
    """Writes as the detail what the network adds to bicubic."""

    writes = "detail"

    def __init__(self, content, scale, halo):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # srflow runs a tile on each core already.
        self.session = onnxruntime.InferenceSession(content, options)
        self.scale, self.halo = scale, halo
        self.reads = {"luma": halo, "smooth": halo * scale}
        side = 4 * halo + 8
        self.enlarges = self.run(np.zeros((side, side))).shape[1] > side

    def run(self, plane):
        """Return the network's output ``(1, rows, columns)`` for one plane."""
        inputs = {self.session.get_inputs()[0].name: plane[None, None].astype(np.float32)}
        return self.session.run(None, inputs)[0][0]

    def __call__(self, tile):
        """Return ``(planes, rows, columns, scale ** 2)``."""
        sharp = np.concatenate([*map(self.run, tile["luma" if self.enlarges else "smooth"])])
        border = (sharp.shape[1] - len(tile.rows) * self.scale) // 2
        if border < 0:
            raise srflow.ModelError(
                "the network's output is too small; raise --halo or fix --scale"
            )
        smooth = trim(tile["smooth"], self.halo * self.scale)
        return to_blocks(trim(sharp, border) - smooth, self.scale)


class Onnx(srflow.Method):
    """Your own ONNX luma network. Wrap it with `python -m srflow_onnx`."""

    name = "onnx"
    needs_range = True

    def stages(self, layer, scale):
        """Return the stages from the luma to the detail."""
        content = layer.array("network", np.uint8, None).tobytes()
        halo = int(layer.array("halo", np.int64, 1)[0])
        return [Bicubic(scale, reads="luma", writes="smooth"), Network(content, scale, halo)]


@srflow.hookimpl
def srflow_methods():
    """Offer the method."""
    return [Onnx()]


@click.command()
@click.argument("network", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("model", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scale", type=click.IntRange(2, 4), required=True)
@click.option("--halo", type=click.IntRange(1), default=8, help="Its reach, in input pixels.")
def wrap(network, model, scale, halo):
    """Save the ONNX file NETWORK as the srflow MODEL."""
    if model.exists():
        raise click.UsageError(f"{model} exists")
    arrays = {"network": np.frombuffer(network.read_bytes(), np.uint8), "halo": np.array([halo])}
    srflow.Model("onnx", scale, {"clean": [srflow.Layer(arrays=arrays)]}).save(model)


if __name__ == "__main__":
    wrap()
