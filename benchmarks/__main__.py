"""`python -m benchmarks [WORDS]` prints the table, for the cases whose names contain all WORDS."""

import importlib
import pkgutil
import sys

from benchmarks import cases
from benchmarks.harness import HEADER, run_case


def main(words: list[str]) -> None:
    print(HEADER)
    for module in pkgutil.iter_modules(cases.__path__, f"{cases.__name__}."):
        for case in importlib.import_module(module.name).CASES:
            if all(word in f"{module.name} {case.name}" for word in words):
                print(run_case(case), flush=True)


if __name__ == "__main__":  # Dask's workers import this module too.
    main(sys.argv[1:])
