"""The single-node cases that ship with the onnx package, each as one job."""

from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
from convd._onnx.reader import convert

OPERATORS = {"Conv", "ConvTranspose", "Gemm", "Col2Im", "Pad"}
OPERATORS |= {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"}
# Where an operator's inputs stop being tensors, and become what convd calls params.
FIRST_PARAM = {"Pad": 1, "Col2Im": 1}
# The names of the cases that the importer may refuse. Any other refusal is a failure.
MAY_BE_SKIPPED = set()
LEAST_PASSED = 132  # All that onnx 1.21 has.


def installed_cases():
    for path in sorted(Path(onnx.backend.test.__file__).parent.glob("data/*/*/model.onnx")):
        nodes = onnx.load(path).graph.node
        if len(nodes) == 1 and nodes[0].op_type in OPERATORS:
            yield path.parent


def tensors_in(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def numbered_as_onnx(indices, input_shape, column_major):
    """ONNX counts through the whole tensor, and convd within one channel."""
    sizes = input_shape[2:]
    if column_major:
        indices = np.ravel_multi_index(np.unravel_index(indices, sizes), sizes, order="F")
    channels = np.arange(np.prod(input_shape[:2])).reshape(*input_shape[:2], *[1] * len(sizes))
    return indices + channels * np.prod(sizes)


def check_case(client, folder):
    """True if it passes, and False if it is skipped."""
    model = onnx.load(folder / "model.onnx")
    (node,) = model.graph.node
    stored = {tensor.name for tensor in model.graph.initializer}
    fed = [value.name for value in model.graph.input if value.name not in stored]
    values = dict(zip(fed, tensors_in(folder, "input")))
    for name in node.input[FIRST_PARAM.get(node.op_type, len(node.input)) :]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.pop(name), name))
    del model.graph.output[1:]
    try:
        graph, tensors = convert(model)
    except ValueError as reason:
        assert folder.name in MAY_BE_SKIPPED, f"{folder.name}: {reason}"
        return False

    (step,) = graph.to_dict()["steps"]
    inputs = {key: (values | tensors)[name] for key, name in step["inputs"].items()}
    expected = tensors_in(folder, "output")
    wanted = ["output", "indices"][: len(expected)]
    actual = client.run(step["op"], inputs, **step["params"], outputs=wanted)

    request = f"{step}, on the tensors in {folder}"
    assert actual["output"].shape == expected[0].shape, request
    # Some cases give their results to four decimal places.
    tolerance = 1e-4 * np.abs(expected[0]).max(initial=1)
    np.testing.assert_allclose(actual["output"], expected[0], 0, tolerance, err_msg=request)
    if "indices" in wanted:
        column_major = any(a.name == "storage_order" and a.i for a in node.attribute)
        indices = numbered_as_onnx(actual["indices"], inputs["input"].shape, column_major)
        np.testing.assert_array_equal(indices, expected[1], request)
    return True


def test_the_cases_pass(client, record_property):
    outcomes = [check_case(client, folder) for folder in installed_cases()]
    record_property(
        f"cases passed in onnx {onnx.__version__}", f"{sum(outcomes)} of {len(outcomes)}"
    )
    assert sum(outcomes) >= LEAST_PASSED
