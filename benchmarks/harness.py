"""Measure one case's time and peak memory, and check its result against the peers'."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

TIME_BUDGET_SECONDS = 0.5  # For the repeats of one implementation.
IDLE_SECONDS = 0.25  # For a peer's spinning OpenMP or BLAS threads to go to sleep.


@dataclass(frozen=True)
class Comparison:
    """One job on one input, through each implementation's public call."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    results_match: Callable[[Any, Any], bool]  # Given our result and a peer's.
    close: Callable[[], Any] = lambda: None
    # Not timed: run only when a peer's result differs from ours.
    reference_implementations: dict[str, Callable[[], Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """A comparison, built only when it is run, and the target ratio of the peer's time to ours."""

    name: str
    target: float
    make_comparison: Callable[[], Comparison]


def measure_best_time(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the minimum time of the calls that fit in `TIME_BUDGET_SECONDS`, and the result."""
    time.sleep(IDLE_SECONDS)
    times: list[float] = []
    while (
        not times
        or sum(times) < TIME_BUDGET_SECONDS
        or (len(times) < 2 and times[0] < 4 * TIME_BUDGET_SECONDS)
    ):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure_peak_megabytes(call: Callable[[], Any]) -> float:
    """Return the peak memory that NumPy and Numba allocate during `call`."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def describe_agreement(comparison: Comparison, ours: Any, peer_results: dict[str, Any]) -> str:
    """Return "yes" if `ours` matches every peer's result; else list those that match and differ."""
    matches = {
        name: comparison.results_match(ours, result) for name, result in peer_results.items()
    }
    if all(matches.values()):
        return "yes"
    for name in comparison.reference_implementations.keys() - matches.keys():
        matches[name] = comparison.results_match(ours, comparison.reference_implementations[name]())
    matching = ", ".join(name for name in matches if matches[name])
    differing = ", ".join(name for name in matches if not matches[name])
    return f"with {matching}; not {differing}" if matching else f"not {differing}"


def run_case(case: Case) -> str:
    """Run `case`, and return its row of the Markdown table."""
    comparison = case.make_comparison()
    comparison.ours()  # Compile, or load the compiled code.
    our_seconds, our_result = measure_best_time(comparison.ours)
    peer_seconds, peer_results = {}, {}
    for name, call in comparison.peers.items():
        peer_seconds[name], peer_results[name] = measure_best_time(call)
    fastest = min(peer_seconds, key=peer_seconds.__getitem__)
    ratio = peer_seconds[fastest] / our_seconds
    cells = [
        case.name,
        f"{our_seconds:.3g}",
        fastest,
        f"{peer_seconds[fastest]:.3g}",
        f"{ratio:.1f}×" + ("" if ratio >= case.target else " (short)"),
        f"{case.target:g}×",
        f"{measure_peak_megabytes(comparison.ours):.0f}",
        describe_agreement(comparison, our_result, peer_results),
    ]
    comparison.close()
    return f"| {' | '.join(cells)} |"


HEADER = (
    "| case | ours, s | fastest peer | peer, s | ratio | target | our peak, MB | agree |\n"
    "|---|--:|---|--:|--:|--:|--:|---|"
)
