"""A sample's npz member."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def write_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    np.savez(npz := io.BytesIO(), allow_pickle=False, **arrays)
    return npz.getvalue()


def read_arrays(npz: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(npz), allow_pickle=False))
