"""The generator of the Python client's op methods."""

import importlib
import inspect

import convd
import pytest
from support.daemon import ROOT

POOL = "input kernel_size stride padding"
# As programs already call them. A method may take more after these.
POSITIONS = {
    "convNd": "input weight bias stride padding dilation groups",
    "conv_transposeNd": "input weight bias stride padding output_padding groups dilation",
    "convNd_backward conv_transposeNd_backward": "grad_output input weight",
    "max_poolNd": f"{POOL} dilation ceil_mode return_indices",
    "avg_poolNd": f"{POOL} ceil_mode count_include_pad divisor_override",
    "adaptive_max_poolNd": "input output_size return_indices",
    "adaptive_avg_poolNd": "input output_size",
    "max_poolNd_backward adaptive_max_poolNd_backward": "grad_output input indices",
    "avg_poolNd_backward adaptive_avg_poolNd_backward relu_backward": "grad_output input",
    "max_poolNd_double_backward": "grad_grad_input input indices",
    "pad": "input pad mode value",
    "pad_backward": "grad_output pad mode",
    "im2col": "input kernel_size dilation padding stride",
    "col2im": "input output_size kernel_size dilation padding stride",
    "gemm": "a b c",
    "add": "input other",
    "reshape": "input shape",
}


@pytest.mark.parametrize("families", POSITIONS)
def test_arguments_keep_their_positions(families):
    wanted = POSITIONS[families].split()
    for op in {name.replace("Nd", f"{rank}d") for name in families.split() for rank in "123"}:
        found = inspect.signature(getattr(convd.Graph(), op)).parameters.values()
        positional = [each.name for each in found if each.kind == each.POSITIONAL_OR_KEYWORD]
        assert positional[: len(wanted)] == wanted, op


def entry(name, inputs, params, outputs):
    """An op as the daemon describes it. A name that ends in ? is optional, and in * a list."""

    def members(names, **rest):
        return [
            {"name": each.rstrip("?*"), "description": r'A "\N".', **rest}
            | {"required": "?" not in each, "list": "*" in each}
            for each in names.split()
        ]

    return {
        "name": name,
        "summary": "An op.",
        "inputs": members(inputs),
        "params": members(params, type="integer", default=None),
        "outputs": members(outputs, default=True),
    }


@pytest.fixture
def methods(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "api")
    ops = [
        entry("cat", "tensors*", "dim?", "output"),
        entry("mul", "input other", "", "output"),
        entry("group_norm", "input weight? bias?", "num_groups eps?", "output"),
        entry("topk", "input", "k", "values indices"),
    ]
    module = {"__name__": "convd._other_ops", "__package__": "convd"}
    exec(importlib.import_module("python_methods").module(ops), module)
    return module["Functional"]


def test_lists_numbers_and_several_outputs_in_a_graph(methods):
    graph = convd.Graph()
    values, indices = methods.topk(graph, methods.group_norm(graph, "x", 4, "w"), 5)
    joined = methods.cat(graph, [methods.mul(graph, values, 0.5), indices], 1)
    graph.output(indices, "where")
    graph.output(joined)
    norm, top, half, cat = graph.to_dict()["steps"]
    assert (norm["inputs"], norm["params"]) == ({"input": "x", "weight": "w"}, {"num_groups": 4})
    assert top["outputs"] == {"values": values, "indices": "where"}
    assert half["inputs"] == {"input": values, "other": 0.5}
    assert cat["inputs"] == {"tensors": [half["outputs"]["output"], "where"]}
    with pytest.raises(TypeError, match="list of tensors"):
        methods.cat(graph, "x")
    with pytest.raises(TypeError, match="a name or a number, not list"):
        methods.mul(graph, "x", [1, 2])


def test_a_client_sends_a_list_as_a_graph_of_one_step(methods, monkeypatch):
    client = convd.Client("unix:/nowhere")
    monkeypatch.setattr(client, "run_graph", lambda *given, dtype: {"output": (*given, dtype)})
    graph, tensors, dtype = methods.cat(client, [[1, 2], "net/w"], dtype="float64")
    (step,) = graph["steps"]
    assert [tensors[name] for name in step["inputs"]["tensors"]] == [[1, 2], "net/w"]
    assert (dtype, step["params"]["dtype"]) == ("float64", None)
