import numpy as np

from coterie.blocks.block import Block
from coterie.methods.hierarchical import DivisiveMethod
from coterie.options.fitting import FitOptions
from coterie.preprocessing.preprocessor import Preprocessor
from coterie.preprocessing.transforms import NumericTransform


def test_divisive_algorithm_is_fixed_before_resampling():
    preprocessor = Preprocessor((NumericTransform("x", 0.0),), ())
    block = Block.from_arrays(np.random.default_rng(0).random((2500, 1)))
    assert DivisiveMethod.from_block(block, preprocessor, FitOptions()).algorithm == "bisecting"
    assert DivisiveMethod.from_block(block[:1600], preprocessor, FitOptions()).algorithm == "diana"
