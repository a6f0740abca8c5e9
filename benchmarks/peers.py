"""The networks that srflow is timed against, each in its fastest form, under OpenVINO.

They have random weights, ReLU, and a last convolution followed by DepthToSpace. They are compiled
for one shape at the processor's default precision, and share their input and output buffers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import openvino
from numpy.typing import NDArray
from openvino import opset13 as ops


@dataclass(frozen=True)
class Network:
    """A chain of convolutions, each given as its output channels and its size.

    Attributes
    ----------
    name : str
    layers : tuple of (int, int)
        Without the last, which makes the output.
    """

    name: str
    layers: tuple[tuple[int, int], ...]
    last_size: int = 3

    def prepare(self, image: NDArray[np.uint8], scale: int, threads: int) -> Callable[[], object]:
        """Return the function that runs it on a ``(rows, columns)`` or RGB image."""
        planes = np.moveaxis(np.atleast_3d(image), 2, 0)
        floats = np.ascontiguousarray(planes[None] / np.float32(255))
        rng = np.random.default_rng(0)
        source = field = ops.parameter(floats.shape, np.float32)
        layers = [*self.layers, (len(planes) * scale**2, self.last_size)]
        for number, (channels, size) in enumerate(layers, 1):
            shape = channels, field.shape[1], size, size
            kernel = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
            before, after = [(size - 1) // 2] * 2, [size // 2] * 2
            field = ops.convolution(field, kernel, [1, 1], before, after, [1, 1])
            field = ops.add(field, rng.normal(0, 0.01, (1, channels, 1, 1)).astype(np.float32))
            field = ops.relu(field) if number < len(layers) else field
        model = openvino.Model(ops.depth_to_space(field, "depth_first", scale), [source])
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer(floats, share_inputs=True, share_outputs=True)


FSRCNN = Network("FSRCNN", ((56, 5), (12, 1), *[(12, 3)] * 4, (56, 1)))
M4C8 = Network("ECBSR-M4C8", ((8, 3),) * 5)
M4C16 = Network("ECBSR-M4C16", ((16, 3),) * 5)

#: The photo model, upconv_7. Its last layer, a 4 x 4 deconvolution, has the work of a 2 x 2 one.
WAIFU2X = Network("waifu2x", tuple((width, 3) for width in (16, 32, 64, 128, 128, 256)), 2)
