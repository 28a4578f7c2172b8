"""Turns a problem into a job: its values and dtypes, the inputs sent, and the results due."""

import contextlib
import math
from dataclasses import dataclass

import torch
from peers.sweep import oracle
from peers.sweep.problems import FAMILIES, Dice

FLOATS = [torch.float32] * 5 + [torch.float64] * 2 + [torch.float16, torch.bfloat16]
WHOLE = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
TRANSFORMS = ["winograd", "fft"]
ONLY_MOVES_VALUES = ["pad", "im2col", "relu", "relu_backward", "reshape", "cat"]
LARGEST_OUTPUT = 2_000_000


@dataclass
class Job:
    op: str
    inputs: dict[str, torch.Tensor]
    params: dict
    expected: dict[str, torch.Tensor]
    exact: bool = False
    large: bool = False


class Values:
    """Draws float64 tensors that the dtypes chosen for a job hold exactly."""

    def __init__(self, dice, whole):
        self.dice = dice
        self.whole = whole
        self.dtype = dice.choice(FLOATS)
        self.generator = torch.Generator().manual_seed(dice.getrandbits(32))

    def draw(self, shape):
        if self.whole:
            return torch.randint(-3, 4, shape, generator=self.generator).double()
        values = torch.randn(shape, generator=self.generator, dtype=torch.float64)
        return values.to(self.dtype).double()

    def spoil(self, tensor, count):
        """Plants values that are not finite."""
        for _ in range(count if tensor.numel() else 0):
            place = self.dice.randrange(tensor.numel())
            tensor.view(-1)[place] = self.dice.choice([math.nan, math.inf, -math.inf])

    def typed(self, tensor):
        """Mostly the job's own dtype, and at times another that holds the same values."""
        if tensor.dtype == torch.float64 and self.dice.chance(0.25):
            other = tensor.to(self.dice.choice(FLOATS + WHOLE))
            if torch.equal(other.double(), tensor):
                return other
        return tensor if tensor.dtype == torch.int64 else tensor.to(self.dtype)


def forward_job(dice, op, inputs, params, results):
    wanted = ["output"]
    if "indices" in results and dice.chance(0.4):
        wanted, params["return_indices"] = ["output", "indices"], True
    elif dice.chance(0.3):
        wanted = params["outputs"] = some_of(dice, list(results))
    return Job(op, inputs, params, {name: results[name] for name in wanted})


def conv_backward_job(dice, op, inputs, params, grad_output):
    gradients = oracle.backward(op, inputs, params, grad_output)
    sent = {"grad_output": grad_output, **inputs}
    if dice.chance(0.8):
        del sent["bias"]
    for name, other in dice.choice([[], [], [("input", "weight")], [("weight", "input")]]):
        params[f"{name}_shape"] = list(sent.pop(name).shape)
        del gradients[f"grad_{other}"]
    wanted = list(gradients)
    if dice.chance(0.3):
        wanted = params["outputs"] = some_of(dice, wanted)
    return Job(op, sent, params, {name: gradients[name] for name in wanted})


def backward_job(dice, op, inputs, params, results, gradient):
    double = op.endswith("double_backward")
    expected = (oracle.double_backward if double else oracle.backward)(op, inputs, params, gradient)
    sent = {"grad_grad_input" if double else "grad_output": gradient, **inputs}
    if op == "pad_backward":
        del sent["input"]
    elif "pool" in op and dice.chance(0.5):
        if "indices" in results:
            sent["indices"] = results["indices"]
        if dice.chance(0.7):
            shape = list(sent.pop("input").shape)
            params |= {} if double else {"input_shape": shape}
    return Job(op, sent, params, expected)


def some_of(dice, names):
    return dice.sample(names, dice.randint(1, len(names)))


def attempt(dice, op, large):
    is_conv = op.startswith("conv")
    problem = FAMILIES[oracle.family_of(op)](dice, oracle.rank_of(op), large)
    params = problem.params
    # Whole numbers make ties for max pooling, and sums that must come out exact.
    values = Values(dice, whole=dice.chance(0.3))
    inputs = {name: values.draw(shape) for name, shape in problem.shapes.items()}
    if is_conv and not op.endswith("backward") and dice.chance(0.4):
        del inputs["bias"]
    if op != "relu_backward" and dice.chance(0.1):
        spoiled = inputs["c"] if "c" in inputs else next(iter(inputs.values()))
        values.spoil(spoiled, dice.choice([1, 2, 30] if "max" in op else [1, 2]))
    results = oracle.forward(op, inputs, params)
    if results["output"].numel() > LARGEST_OUTPUT:
        raise oracle.Unfit

    if op.endswith("backward"):
        gradient = values.draw((inputs["input"] if "double" in op else results["output"]).shape)
        values.spoil(gradient, int(dice.chance(0.08)))
        if is_conv:
            job = conv_backward_job(dice, op, inputs, params, gradient)
        else:
            job = backward_job(dice, op, inputs, params, results, gradient)
    else:
        job = forward_job(dice, op, inputs, params, results)

    algorithms = ["auto", "direct", "direct", "gemm", *TRANSFORMS] if is_conv else ["auto"]
    algorithms += ["auto", "gemm"] * (op == "gemm")
    selects = "max_pool" in op and not op.endswith("d_backward")
    job.exact = selects or op in ONLY_MOVES_VALUES or (is_conv and values.whole)
    return finish(dice, job, values, algorithms, large)


def finish(dice, job, values, algorithms, large):
    """Chooses the inputs' dtypes, and an algorithm."""
    job.inputs = {name: values.typed(tensor) for name, tensor in job.inputs.items()}
    if dice.chance(0.2) or job_dtype(job.inputs.values()).itemsize < values.dtype.itemsize:
        job.params["dtype"] = str(values.dtype).removeprefix("torch.")
    job.params |= dice.some(0.6, algorithm=dice.choice(algorithms + ["reference"] * (not large)))
    job.large = large
    return job


def job_dtype(typed_inputs):
    """The dtype that a job runs in when its params name none."""
    dtypes = {tensor.dtype for tensor in typed_inputs}
    floats = {dtype for dtype in dtypes if dtype.is_floating_point}
    if len(floats) == 1:
        return floats.pop()
    wide = torch.float64 in floats if floats else any(dtype.itemsize >= 4 for dtype in dtypes)
    return torch.float64 if wide else torch.float32


def draw(op, number, attempt=attempt):
    """The same job for the same arguments, and the dice that go on to decide how it is sent."""
    dice = Dice(f"{op} {number}")
    large = number % (3 if op.startswith("conv") else 10) == 0
    while True:
        with contextlib.suppress(oracle.Unfit):
            return attempt(dice, op, large), dice
