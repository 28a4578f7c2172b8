"""The single-node cases that ship with the onnx package, each stored and run as a model."""

import collections
import copy
import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import onnx.backend.test.case.node as node_cases
import pytest
from support import onnx_jobs
from support.daemon import ROOT

MANUAL = (ROOT / "docs/onnx.md").read_text()
OPERATORS = re.findall(r"`([A-Z]\w+)`", MANUAL.split("## Operators")[1].split("\n\n")[1])

# The cases feed these inputs at run time, but they decide shapes, so here they are initializers.
CONSTANT_INPUTS = {
    **dict.fromkeys(["ConstantOfShape", "Range"], range(3)),
    **dict.fromkeys(["Col2Im", "Resize", "Upsample", "TopK", "Split", "Slice"], range(1, 5)),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Expand", "Tile", "Dropout"], (1, 2)),
    **{name: (1,) for name in OPERATORS if name.startswith("Reduce")},
    "Pad": (1, 3),
    "MaxUnpool": (2,),
}

# What may be refused: the words of the 422, and the reason. Any other refusal is a failure.
SKIPS = {
    r"the type (string|float[48]\w+|u?int4|number \d+) is not": "strings and quantised types",
    "only tensors are supported": "sequences and optionals",
    "Dropout.*training_mode": "random dropout",
    "only 1 to 3 are supported": "more than three spatial axes",
}
# Here the package's reference departs from ONNX Runtime and PyTorch, so these are compared with
# the former. It aligns the corners of an output of fractional size, counts MaxUnpool's indices in
# the default shape, and from onnx 1.24 counts what a last window has beyond the padding.
DISPUTED = (
    r"test_resize_downsample_scales_\w+_align_corners|test_maxunpool_\w+_with_output_shape"
    r"|test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
LEAST_PASSED = 660  # All that onnx 1.21 has.


@pytest.fixture(scope="module")
def cases():
    """Importing a module makes its cases, and all of them would take a minute."""
    prefixes = tuple(name.lower()[:9] for name in OPERATORS)
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "").startswith(prefixes):
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    by_operator = collections.defaultdict(list)
    for case in node_cases._NodeTestCases:
        nodes = case.model.graph.node
        if len(nodes) == 1 and not nodes[0].domain:
            by_operator[nodes[0].op_type].append(case)
    return by_operator


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def for_the_wire(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def check_case(daemon, case, constant_slots):
    """The reason why it is skipped, or None if it passes."""
    model = copy.deepcopy(case.model)
    given, expected = case.data_sets[0]
    inputs = dict(zip((value.name for value in model.graph.input), given))
    for slot, name in enumerate(model.graph.node[0].input):
        if slot in constant_slots and name in inputs:
            values = as_array(inputs.pop(name))
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    reply = onnx_jobs.put(daemon, model)
    if reply.status == 422:
        for words, reason in SKIPS.items():
            if re.search(words, reply.json()["detail"]):
                return reason
    assert reply.status in (200, 201), reply.body
    actual = onnx_jobs.run(daemon, {k: for_the_wire(as_array(v)) for k, v in inputs.items()})
    if re.fullmatch(DISPUTED, case.name):
        expected = onnx_jobs.runtime(model).run(None, inputs)
    for output, value in zip(model.graph.output, map(as_array, expected)):
        found, wanted = actual[output.name], for_the_wire(value)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted)
            continue
        # Some cases give their results to four decimal places.
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        slack = {"float16": 2e-3, "bfloat16": 2e-2}.get(value.dtype.name, case.rtol)
        np.testing.assert_allclose(found, wanted, slack, max(case.atol, 1e-4 * float(scale)))
    return None


def test_the_cases_pass(daemon, cases, record_property):
    """Each runs again with all inputs but the first as initializers, which lowerings look into."""
    passed, skipped, failures = 0, collections.defaultdict(list), []
    for operator in OPERATORS:
        assert cases[operator], operator
        for case in cases[operator]:
            try:
                reason = check_case(daemon, case, CONSTANT_INPUTS.get(operator, ()))
                if not reason and len(case.model.graph.input) > 1:
                    slots = {*range(1, 9), *CONSTANT_INPUTS.get(operator, ())}
                    assert check_case(daemon, case, slots) is None
            except AssertionError as fault:
                failures.append(f"{case.name}: {' '.join(str(fault).split())[:300]}")
                continue
            passed += not reason
            if reason:
                skipped[reason].append(case.name.removeprefix("test_"))
    assert not failures, "\n".join([f"{len(failures)} cases fail", *failures])
    record_property(f"cases passed in onnx {onnx.__version__}", passed)
    for reason, names in skipped.items():
        record_property(f"{len(names)} skipped for {reason}", " ".join(names))
    assert passed >= LEAST_PASSED
