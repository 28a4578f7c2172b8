"""Three networks with random weights, as graphs that need only NumPy. Their activations are smooth,
since at a ReLU's kink a last bit would change the gradient."""

import numpy as np
from gpu.comparison import differs
from support import graphs


class Network:
    def __init__(self, make, batch, side):
        self.random = np.random.default_rng(0)
        self.name, self.steps, self.weights = make.__name__, [], {}
        self.x = self.random.standard_normal((batch, 3, side, side), np.float32)
        self.output = make(self)

    def weight(self, *shape):
        name, scale = f"w{len(self.weights)}", (2 / np.prod(shape[1:] or 8)) ** 0.5
        self.weights[name] = self.random.normal(0, scale, shape).astype(np.float32)
        return name

    def apply(self, op, inputs, **params):
        self.steps.append(graphs.step(op, inputs, name := f"v{len(self.steps)}", **params))
        return name

    def conv(self, x, ins, outs, side=3, stride=1, groups=1):
        weights = {
            "weight": self.weight(outs, ins // groups, side, side),
            "bias": self.weight(outs),
        }
        params = {"stride": stride, "padding": side // 2, "groups": groups}
        return self.apply("conv2d", {"input": x, **weights}, **params)

    def unit(self, x, *sizes, **params):
        return self.apply("silu", self.conv(x, *sizes, **params))

    def classify(self, x, channels):
        features = self.apply("mean", x, dim=[2, 3])
        scores = self.apply("matmul", {"input": features, "other": self.weight(channels, 1000)})
        return self.apply("log_softmax", scores, dim=1)

    def store(self, daemon):
        assert graphs.put(daemon, "network", self.weights, self.steps, [self.output]).status < 300

    def faults(self, daemon, cpu):
        """Its output and all its gradients, against the CPU's in float64."""
        run = self.weights | {"x": self.x}, self.steps, [self.output]
        shape = graphs.run(daemon, *run)[self.output].shape
        gradient = {f"grad_{self.output}": self.random.standard_normal(shape, np.float32)}
        body, results = graphs.body({"x": self.x} | gradient), []
        for each, query in (daemon, ""), (cpu, "&dtype=float64"):
            self.store(each)
            path = f"/v1/graph/network?gradients=x,*{query}"
            results.append(each.post(path, body, graphs.BINARY).tensors())
        actual, expected = results
        return [
            f"{self.name}: {name}"
            for name, values in expected.items()
            if differs(actual[name], values.astype(np.float32))
        ]

    def in_torch(self, torch, values):
        for step in self.steps:
            function = getattr(torch.nn.functional, step["op"], None) or getattr(torch, step["op"])
            arguments = {
                port: [values[name] for name in given] if isinstance(given, list) else values[given]
                for port, given in step["inputs"].items()
            }
            values[step["outputs"]["output"]] = function(**arguments, **step["params"])
        return values[self.output]


def resnet(net):
    x, ins = net.apply("avg_pool2d", net.unit("x", 3, 64, 7, stride=2), kernel_size=2), 64
    for outs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outs // ins
        branch = net.conv(net.unit(x, ins, outs, stride=stride), outs, outs)
        shortcut = x if stride == 1 else net.conv(x, ins, outs, 1, stride=stride)
        x, ins = net.apply("silu", net.apply("add", {"input": branch, "other": shortcut})), outs
    return net.classify(x, ins)


def mobilenet(net):
    """With squeeze-and-excite, and a layer norm over each pixel's channels."""
    x, ins = net.unit("x", 3, 16, stride=2), 16
    for outs, stride in (24, 2), (24, 1), (40, 2), (80, 2), (112, 1), (160, 2):
        wide = 4 * ins
        x = net.unit(net.unit(x, ins, wide, 1), wide, wide, stride=stride, groups=wide)
        pooled = net.apply("mean", x, dim=[2, 3], keepdim=True)
        gate = net.apply("sigmoid", net.conv(net.unit(pooled, wide, ins, 1), ins, wide, 1))
        x = net.conv(net.apply("mul", {"input": x, "other": gate}), wide, outs, 1)
        x = net.apply("permute", x, dims=[0, 2, 3, 1])
        x = net.apply("layer_norm", x, normalized_shape=[outs])
        x, ins = net.apply("permute", x, dims=[0, 3, 1, 2]), outs
    return net.classify(x, ins)


def unet(net, x="x", ins=3, widths=(16, 32, 64, 128)):
    outs, *deeper = widths
    x = net.unit(net.unit(x, ins, outs), outs, outs)
    if not deeper:
        return x
    below = unet(net, net.apply("avg_pool2d", x, kernel_size=2), outs, deeper)
    joined = net.apply(
        "cat", {"tensors": [x, net.apply("interpolate", below, scale_factor=2)]}, dim=1
    )
    return net.unit(joined, outs + deeper[0], outs)


ARCHITECTURES = (resnet, mobilenet, unet)
