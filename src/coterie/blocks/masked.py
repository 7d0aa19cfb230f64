"""Conversion of masked arrays to missing values."""

from typing import Any

import numpy as np


def fill_masked(values: Any) -> Any:
    """Replace the masked elements of an array, or of a list of rows, by NaN, NaT or None.

    `np.asarray` would expose the data under the mask. Other input is returned unchanged.
    """
    if isinstance(values, list | tuple):
        has_masks = any(map(_is_masked_type, set(map(type, values))))
        return [fill_masked(row) for row in values] if has_masks else values
    if not _is_masked_type(type(values)):
        return values
    if values.dtype.names or not values.mask.any():
        return values.data
    if values.dtype.kind in "fmM":
        return values.filled(np.array(np.nan).astype(values.dtype))[()]
    return np.where(values.mask, np.array(None), values.data)[()]


def _is_masked_type(cls: type) -> bool:
    return issubclass(cls, np.ndarray) and hasattr(cls, "mask")  # Avoids importing `numpy.ma`.
