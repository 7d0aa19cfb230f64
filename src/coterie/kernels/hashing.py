"""A 64-bit hash of integers and byte strings, whose values never change between releases."""

import numpy as np
from numpy.typing import NDArray

from coterie.array_types import IntArray
from coterie.kernels.jit import inline_kernel, kernel_without_allocation

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inline_kernel
def _mix_bits(state: np.uint64) -> np.uint64:
    """Apply one step of SplitMix64 (Steele, Lea and Flood, 2014): a bijection on uint64."""
    state += _GOLDEN_GAMMA
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel_without_allocation
def hash_words(words: NDArray[np.uint64], seed: np.uint64, hashes: NDArray[np.uint64]) -> None:
    """Write the hash of each of `words` (n,) to `hashes` (n,)."""
    key = _mix_bits(seed)
    for row in range(len(words)):
        hashes[row] = _mix_bits(words[row] ^ key)


@kernel_without_allocation
def hash_byte_strings(
    content: NDArray[np.uint8], lengths: IntArray, seed: np.uint64, hashes: NDArray[np.uint64]
) -> None:
    """Write to `hashes` (n,) the hash of each string in `content`, which concatenates them.

    The state absorbs a string's entry of `lengths` (n,), then its little-endian 8-byte words.
    """
    key, start = _mix_bits(seed), 0
    for row in range(len(lengths)):
        stop = start + lengths[row]
        state = _mix_bits(np.uint64(lengths[row]) ^ key)
        for word_start in range(start, stop, 8):
            word = np.uint64(0)
            for offset in range(min(8, stop - word_start)):
                word |= np.uint64(content[np.uint64(word_start + offset)]) << np.uint64(8 * offset)
            state = _mix_bits(state ^ word)
        hashes[row], start = state, stop
