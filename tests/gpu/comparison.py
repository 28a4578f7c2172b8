"""The error bound of each dtype."""

import numpy as np

# float16 may round to either side.
TOLERANCE = {"float64": 1e-12, "float32": 1e-4, "float16": 1.1e-3, "int64": 0}


def differs(actual, expected):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return True
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    allowed = TOLERANCE[expected.dtype.name] * float(largest)
    return not np.allclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
