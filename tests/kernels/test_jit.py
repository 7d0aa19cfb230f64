"""The kernel cache, tested on a copy of the package with two small kernels added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coterie

CALLER_SOURCE = """
from coterie.kernels.{module} import get_constant
from coterie.kernels.jit import kernel

@kernel
def call_callee():
    return get_constant()
"""
CALLEE_SOURCE = """
from coterie.kernels.jit import inline_kernel

@inline_kernel
def get_constant():
    return {value}
"""
NAMED_TUPLE_SOURCE = """
from typing import NamedTuple
from coterie.kernels.jit import kernel

class {class_name}(NamedTuple):
    value: int

@kernel
def get_value(record):
    return record.value
"""
PROGRAM = """
from coterie.kernels.caller import call_callee
print(call_callee(), "compiled" if call_callee.stats.cache_misses else "cached")
"""


@pytest.fixture
def kernel_directory(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(coterie.__file__).parent, tmp_path / "coterie", ignore=ignore)
    write_kernels(package / "kernels", value=1)
    return package / "kernels"


def write_kernels(kernel_directory, value, callee_module="callee"):
    """Write a kernel that returns `value`, which it inlines from `callee_module`."""
    callee_path = kernel_directory / f"{callee_module.replace('.', '/')}.py"
    callee_path.write_text(CALLEE_SOURCE.format(value=value))
    (kernel_directory / "caller.py").write_text(CALLER_SOURCE.format(module=callee_module))


def run_program(kernel_directory, program=PROGRAM, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
    command = [sys.executable, "-B", "-c", program]
    return subprocess.check_output(
        command, cwd=kernel_directory.parents[1], env=environment, text=True
    )


@pytest.mark.parametrize("callee_module", ["callee", "simd.callee"], ids=["package", "subpackage"])
def test_edit_of_any_kernel_module_invalidates_cache(kernel_directory, callee_module):
    write_kernels(kernel_directory, 1, callee_module)
    assert run_program(kernel_directory) == "1 compiled\n"
    write_kernels(kernel_directory, 1, callee_module)  # Modification times alone do not count.
    assert run_program(kernel_directory) == "1 cached\n"
    write_kernels(kernel_directory, 2, callee_module)
    assert run_program(kernel_directory) == "2 compiled\n"


def test_failed_cache_write_does_not_restore_stale_code(kernel_directory):
    run_program(kernel_directory)
    write_kernels(kernel_directory, value=2)
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert run_program(kernel_directory, limit_file_size + PROGRAM) == "2 compiled\n"
    assert run_program(kernel_directory) == "2 compiled\n"


def test_stale_cache_with_renamed_argument_type_is_ignored(kernel_directory):
    for class_name in ("Old", "New"):
        (kernel_directory / "caller.py").write_text(
            NAMED_TUPLE_SOURCE.format(class_name=class_name)
        )
        program = f"from coterie.kernels.caller import *; print(get_value({class_name}(7)))"
        assert run_program(kernel_directory, program) == "7\n"


def test_kernels_run_without_writable_cache_directory(kernel_directory):
    regular_file = kernel_directory / "__pycache__"
    regular_file.touch()  # Even root cannot create a directory at the path of a file.
    output = run_program(kernel_directory, HOME=str(regular_file), XDG_CACHE_HOME=str(regular_file))
    assert output == "1 compiled\n"
