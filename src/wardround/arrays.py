"""Names for the kinds of array that every package passes around."""

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float64]
Indices = npt.NDArray[np.intp]
Flags = npt.NDArray[np.bool_]
Splits = npt.NDArray[np.str_]
"""train, validation or test, for each row."""
