"""Numba kernels: compiled functions of arrays. They check no bounds, so callers must validate.

Shapes are given for n rows, p numeric columns, q categorical columns and k clusters; "levels" is
the total level count of the categorical columns. A *cost* is the squared Euclidean or the Manhattan
distance over the numeric columns, plus the mismatch cost of each categorical column whose codes
differ. A *lane* is one of the `WIDTH` elements of a SIMD vector, a *tile* holds `WIDTH` rows in
column-major order, and a *quad* is four rows or vectors that one unrolled loop processes.

Three idioms recur:

- `array[np.uintp(index)]`: with an unsigned index, Numba omits its check for a negative one.
- `lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)` pops the lowest set bit of a bitmask.
- `for column in range(p if condition else 0)` is a loop that runs only if `condition` holds.
"""
