"""Assertions on arrays."""

import numpy as np


def assert_same(actual, expected):
    """Equal in shape, dtype and values, which NumPy checks by itself only from version 1.24."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)
