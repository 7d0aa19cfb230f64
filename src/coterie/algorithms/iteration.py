"""The block-wise iteration of EM and Lloyd's algorithm: summarize, merge, update, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks

P = TypeVar("P")
S = TypeVar("S")


class ParameterUpdate(NamedTuple, Generic[P]):
    """The parameters after one iteration, and whether the run has converged."""

    parameters: P
    converged: bool


class ModelFamily(Protocol[P, S]):
    """A kind of model with parameters `P`, fitted from mergeable sufficient statistics `S`."""

    def summarize_block(self, parameters: P, block: Block, run_index: int) -> S:
        """Return the statistics of `block`. State may be cached in `block.cache[run_index]`."""

    def merge_summaries(self, first: S, second: S) -> S:
        """Combine the statistics of two disjoint sets of rows."""

    def update_parameters(self, parameters: P, summary: S) -> ParameterUpdate[P]:
        """Compute the next parameters from the `summary` of all rows."""


@dataclass(frozen=True, slots=True)
class RunResult(Generic[P]):
    """The outcome of iterating from one initialization."""

    parameters: P
    iteration_count: int
    converged: bool


def iterate_until_converged(
    family: ModelFamily[P, S],
    blocks: Blocks[Block],
    initial_parameters: Sequence[P],
    max_iterations: int,
) -> list[RunResult[P]]:
    """Run `family` from each of `initial_parameters`, for at most `max_iterations`.

    Each iteration is one pass over `blocks`, shared by all runs that have not converged.
    """
    runs = [RunResult(parameters, 0, False) for parameters in initial_parameters]
    active = dict(enumerate(initial_parameters))
    merge_runs = partial(_merge_runs, family)
    for iteration in range(1, max_iterations + 1):
        summaries = blocks.reduce(partial(_summarize_runs, family, active), merge_runs)
        for run_index, summary in summaries.items():
            parameters, converged = family.update_parameters(active[run_index], summary)
            runs[run_index] = RunResult(parameters, iteration, converged)
        active = {index: runs[index].parameters for index in active if not runs[index].converged}
        if not active:
            break
    return runs


def _summarize_runs(family: ModelFamily[P, S], active: dict[int, P], block: Block) -> dict[int, S]:
    return {
        run_index: family.summarize_block(parameters, block, run_index)
        for run_index, parameters in active.items()
    }


def _merge_runs(
    family: ModelFamily[P, S], first: dict[int, S], second: dict[int, S]
) -> dict[int, S]:
    return {index: family.merge_summaries(first[index], second[index]) for index in first}
