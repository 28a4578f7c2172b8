"""pad, im2col, col2im, gemm and the elementwise ops, against NumPy."""

import itertools

import numpy as np
import pytest
from support import arrays, oracle
from support.oracle import assert_same, integers, noise


def check_pad(daemon, x, pairs, mode, **fill):
    params = {"pad": [amount for pair in pairs[::-1] for amount in pair], "mode": mode, **fill}
    expected = oracle.pad(x, pairs, mode, **fill)
    assert_same(daemon.run("pad", {"input": x}, **params)["output"], expected)
    grad = integers(*expected.shape, dtype=x.dtype)
    got = daemon.run("pad_backward", {"grad_output": grad}, **params)["grad_input"]
    assert_same(got, oracle.pad_backward(grad, x.shape, pairs, mode))


@pytest.mark.parametrize("mode", ["constant", *oracle.NUMPY_MODES])
def test_pad_takes_every_mode_on_any_trailing_axes(daemon, mode):
    for rank, dtype in ((1, np.float32), (3, np.float64), (5, np.float32)):
        x = integers(*[2, 3, 2, 4, 5][-rank:], dtype=dtype)
        widest = [[n - (mode == "reflect"), axis % 2] for axis, n in enumerate(x.shape)]
        for count in range(rank + 1):
            check_pad(daemon, x, widest[rank - count :], mode)
            check_pad(daemon, x, [pair[::-1] for pair in widest[rank - count :]], mode)
    check_pad(daemon, integers(2, 3000), [[2500, 2900]], mode)
    for pixel in (3, 2100):
        check_pad(daemon, integers(2, 4, 9, pixel), [[2, 1], [3, 8], [0, 0]], mode)
    check_pad(daemon, integers(900, 3, 1), [[800, 700], [0, 0], [0, 0]], mode)
    check_pad(daemon, integers(*[2] * 8), [[1, 0]] * 8, mode)


def test_pad_crops_and_fills(daemon):
    x = integers(3, 4, 5)
    check_pad(daemon, x, [[-1, 2], [1, -3], [-2, -1]], "constant", value=-1.5)
    check_pad(daemon, x, [[-4, 2], [0, 0]], "constant", value=7)
    check_pad(daemon, x, [[2, -1], [-1, 3], [0, 0]], "constant", value=7)
    check_pad(daemon, x, [[-2, -3]], "constant")
    check_pad(daemon, x[:, :0], [[1, 1], [0, 1]], "constant", value=7)
    scalar = daemon.run("pad", {"input": np.float32(3)}, pad=[])["output"]
    assert_same(scalar, 3)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_im2col_and_col2im(daemon, axes):
    x = integers(2, 3, *[4, 5, 7][-axes:])
    for params in (
        {"kernel_size": 2},
        {"kernel_size": [2, 1, 3][-axes:], "stride": [1, 3, 2][-axes:], "padding": [[4, 1]] * axes},
        {"kernel_size": 2, "dilation": 3, "stride": 2, "padding": "same"},
    ):
        columns = oracle.im2col(x, **params)
        assert_same(daemon.run("im2col", {"input": x}, **params)["output"], columns)
        values = integers(*columns.shape)
        image = oracle.col2im(values, x.shape, **params)
        for part in (slice(None), 0):
            got = daemon.run("col2im", {"input": values[part]}, output_size=x.shape[2:], **params)
            assert_same(got["output"], image[part])
    unbatched = daemon.run("im2col", {"input": x[0]}, kernel_size=[2] * axes)["output"]
    assert_same(unbatched, oracle.im2col(x, 2)[0])


@pytest.mark.parametrize("algorithm", ["auto", "reference"])
def test_gemm_transposes_and_broadcasts(daemon, algorithm):
    shapes = [
        ((3, 4), (4, 5), (5,)),
        ((2, 1, 3, 4), (3, 4, 1), (2, 1, 3, 1)),
        ((260, 520), (520, 259), ()),
        ((150, 70), (70, 131), (150, 1)),
        ((2, 1, 90), (90, 301), (301,)),
        ((1, 20000), (20000, 2), (1, 2)),
        ((2, 0), (0, 3), (2, 3)),
        ((0, 2, 3), (3, 2), (2,)),
    ]
    for sizes, trans_a, trans_b in itertools.product(shapes, (False, True), (False, True)):
        a, b, c = (integers(*size, dtype=np.float64) for size in sizes)
        stored = {
            "a": a.swapaxes(-1, -2) if trans_a else a,
            "b": b.swapaxes(-1, -2) if trans_b else b,
        }
        params = {"trans_a": trans_a, "trans_b": trans_b, "algorithm": algorithm, "alpha": 0.5}
        if trans_a:
            got = daemon.run("gemm", stored, dtype="float32", **params)
            assert_same(got["output"], a @ b / 2)
        else:
            got = daemon.run("gemm", {**stored, "c": c}, beta=-2, **params)
            assert_same(got["output"], a @ b / 2 - 2 * c)


@pytest.mark.parametrize("algorithm", ["auto", "reference"])
def test_gemm_does_not_read_what_is_scaled_by_zero(daemon, algorithm):
    a, spoilt = integers(2, 2), np.full((2, 2), np.nan, np.float32)
    got = daemon.run("gemm", {"a": a, "b": a, "c": spoilt}, beta=0, algorithm=algorithm)
    assert_same(got["output"], a @ a)
    got = daemon.run("gemm", {"a": spoilt, "b": a, "c": a}, alpha=0, algorithm=algorithm)
    assert_same(got["output"], a)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 8), (8, 1), (3, 5)])
def test_a_deep_gemm_of_like_terms_stays_within_the_bound(daemon, rows, columns):
    depth = 400_001
    a = np.repeat(np.linspace(0.1, 0.2, rows, dtype="f4")[:, None], depth, 1)
    b = np.repeat(np.linspace(0.1, 0.2, columns, dtype="f4")[None], depth, 0)
    a[:, -1], b[1] = 900, 700  # So that a misplaced piece shows.
    exact = 2 * a.astype("f8") @ b.astype("f8") + 500
    for trans_a, trans_b in itertools.product((False, True), repeat=2):
        stored = {"a": a.T if trans_a else a, "b": b.T if trans_b else b, "c": np.float32([500])}
        got = daemon.run("gemm", stored, trans_a=trans_a, trans_b=trans_b, alpha=2)["output"]
        np.testing.assert_allclose(got, exact, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gemm_of_one_row_is_right_and_the_same_at_any_alignment(start_daemon, dtype):
    daemon = start_daemon(env={"OPENBLAS_CORETYPE": "Prescott"})
    a, b, c = (noise(*shape).astype(dtype) / 3 for shape in ((1, 301), (301, 301), (1,)))
    for trans_b in (False, True):
        first, *rest = (
            daemon.run("gemm", dict(order), trans_b=trans_b)["output"]
            for order in itertools.permutations([("a", a), ("b", b), ("c", c)])
        )
        np.testing.assert_allclose(first, a @ (b.T if trans_b else b) + c, atol=1e-4)
        assert {other.tobytes() for other in rest} == {first.tobytes()}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_relu_keeps_nan_and_its_gradient_stops_at_zero(daemon, dtype):
    x = np.array([-np.inf, -1, 0, 2, np.inf, np.nan], dtype)
    assert_same(daemon.run("relu", {"input": x})["output"], [0, 0, 0, 2, np.inf, np.nan])
    grad = np.array([np.nan, 2, 3, 4, 5, 6], dtype)
    got = daemon.run("relu_backward", {"grad_output": grad, "input": x})["grad_input"]
    assert_same(got, [0, 0, 0, 4, 5, 6])


def test_add_broadcasts_both_ways(daemon):
    shapes = [(), (1,), (4,), (3, 1), (2, 3, 4), (2, 1, 4), (5, 1, 1, 1), (0, 1, 3, 4)]
    for first, second in itertools.product(shapes[:-2], shapes):
        x, other, alpha = integers(*first), integers(*second, seed=1), 1 - len(second) % 2 * 3
        got = daemon.run("add", {"input": x, "other": other}, alpha=alpha)["output"]
        assert_same(got, x + alpha * other)


def test_reshape(daemon):
    for before, after in (((2, 6), [3, -1, 2]), ((1,), []), ((), [1, -1]), ((0, 3), [-1, 5])):
        x = integers(*before)
        assert_same(daemon.run("reshape", {"input": x}, shape=after)["output"], x.reshape(after))


# For these ops `reference` is the same code as `auto`, so only NumPy can check either.
ELEMENTWISE = pytest.mark.parametrize(
    ("dtype", "algorithm"),
    list(itertools.product([np.float16, np.float32, np.float64], ["auto", "reference"])),
)


def varied(dtype, *shape):
    """Values that use every bit, with special ones among them."""
    random = np.random.default_rng(shape)
    values = random.standard_normal(shape) * 10.0 ** random.integers(-3, 4, shape)
    special = random.choice([0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).tiny / 4], shape)
    return np.where(random.random(shape) < 0.05, special, values).astype(dtype)


@ELEMENTWISE
def test_relu_matches_numpy(daemon, dtype, algorithm):
    for shape in (), (17,), (3, 5, 7), (3, 100_003):
        x = varied(dtype, *shape)
        got = daemon.run("relu", {"input": x}, algorithm=algorithm)["output"]
        arrays.assert_same(got, np.maximum(x, dtype(0)))
        grad = varied(dtype, 1, *shape)[0]
        got = daemon.run("relu_backward", {"grad_output": grad, "input": x}, algorithm=algorithm)
        arrays.assert_same(got["grad_input"], np.where(x <= 0, dtype(0), grad))


@ELEMENTWISE
def test_add_matches_numpy(daemon, dtype, algorithm):
    pairs = [((3, 50_003), (1, 3, 50_003)), ((301, 1), (7, 1, 67)), ((2, 33, 5, 19), (33, 1, 1))]
    # Powers of two scale exactly, so each sum has one right rounding.
    for (first, second), alpha in itertools.product([*pairs, *(p[::-1] for p in pairs)], (1, -0.5)):
        x, other = varied(dtype, *first), varied(dtype, *second)
        got = daemon.run("add", {"input": x, "other": other}, alpha=alpha, algorithm=algorithm)
        wide = np.float32 if dtype == np.float16 else np.float64
        with np.errstate(invalid="ignore", over="ignore"):
            expected = (x.astype(wide) + alpha * other.astype(wide)).astype(dtype)
        arrays.assert_same(got["output"], expected)


@ELEMENTWISE
def test_reshape_matches_numpy_byte_for_byte(daemon, dtype, algorithm):
    x = varied(dtype, 6, 35, 1001)
    for shape in [-1], [1001, -1, 7], [2, 3, 5, 7, 7, 11, 13, 1]:
        got = daemon.run("reshape", {"input": x}, shape=shape, algorithm=algorithm)["output"]
        assert (got.shape, got.tobytes()) == (x.reshape(shape).shape, x.tobytes())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fmod_is_exact_for_any_quotient(daemon, dtype):
    rng = np.random.default_rng(0)
    other = (rng.standard_normal(60000) * 10 ** rng.uniform(-20, 10, 60000)).astype(dtype)
    # Next to a multiple, the quotient rounds to the wrong side.
    multiples = (other * np.rint(2 ** rng.uniform(-2, 56, 60000))).astype(dtype)
    x = np.nextafter(multiples, multiples * rng.choice([0, 1, 2], 60000).astype(dtype))
    x *= rng.choice([-1, 1], 60000).astype(dtype)
    found = daemon.run("fmod", {"input": x, "other": other})["output"]
    assert found.tobytes() == np.fmod(x, other).tobytes()


def test_a_float32_power_is_rounded_to_nearest_and_exact_where_it_can_be(daemon):
    rng = np.random.default_rng(0)
    x = np.float32(2 ** (rng.uniform(-140, 127, 60000) * rng.choice([1, 0.03, 1e-6], 60000)))
    x[x == 1] = 2
    exponent = np.float32(rng.uniform(-155, 135, 60000) / np.log2(x, dtype="f8"))
    found = daemon.run("pow", {"input": x, "exponent": exponent})["output"]
    exact = x.astype("f8") ** exponent.astype("f8")
    with np.errstate(over="ignore"):
        below, above = (np.float32(exact * (1 + slack)) for slack in (-2e-9, 2e-9))
    assert ((found == below) | (found == above)).all()

    whole = {"input": np.arange(-10, 11, dtype="f4")[:, None], "exponent": np.arange(8, dtype="f4")}
    expected = np.arange(-10, 11)[:, None] ** np.arange(8)
    np.testing.assert_array_equal(daemon.run("pow", whole)["output"], expected)
