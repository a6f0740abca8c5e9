"""The networks that srflow is timed against, in their fastest form under ONNX Runtime.

They use ReLU, end in a 3 x 3 layer and DepthToSpace, and take and give float32. Their weights are
random, since the time does not depend on them.
"""

from collections.abc import Callable

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def fsrcnn(scale: int, threads: int) -> Network:
    """Return FSRCNN(56, 12, 4), from and to ``(rows, columns)`` float32."""
    return _network([(56, 5), (12, 1), *[(12, 3)] * 4, (56, 1), (scale**2, 3)], scale, threads)


def ecbsr(scale: int, threads: int) -> Network:
    """Return ECBSR-M4C8 as it is deployed: six 3 x 3 layers of 8 channels."""
    return _network([*[(8, 3)] * 5, (scale**2, 3)], scale, threads)


def _network(layers: list[tuple[int, int]], scale: int, threads: int) -> Network:
    """Chain convolutions, each given as its output channels and its size."""
    rng = np.random.default_rng(0)
    nodes, weights, name, before = [], [], "input", 1
    for i, (channels, size) in enumerate(layers):
        kernel = rng.normal(0, (before * size**2) ** -0.5, (channels, before, size, size))
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"kernel{i}"))
        weights.append(numpy_helper.from_array(np.zeros(channels, np.float32), f"bias{i}"))
        inputs, name, before = [name, f"kernel{i}", f"bias{i}"], f"conv{i}", channels
        nodes.append(helper.make_node("Conv", inputs, [name], pads=[size // 2] * 4))
        if i < len(layers) - 1:
            nodes.append(helper.make_node("Relu", [name], [name := f"relu{i}"]))
    nodes.append(helper.make_node("DepthToSpace", [name], ["output"], blocksize=scale))
    source = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 1, "rows", "columns"])
    target = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "peer", [source], [target], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin between layers as usual, but not on into the next contestant's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda plane: session.run(None, {"input": plane[None, None]})[0][0, 0]
