import os
import random
import subprocess
import sys

import numba
import pytest

from hypermargin.core.compilation.numba_internals import watch_compilation

KERNEL_SOURCE = """
from hypermargin.core.compilation.jit import compiled

@compiled
def kernel(x):
    return x + {}
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")
def test_cache_write_failure_does_not_load_stale_code(tmp_path):
    def run_kernel(setup=""):
        script = f"{setup}\nfrom example import kernel\nprint(kernel(0))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "example.py").write_text(KERNEL_SOURCE.format(1))
    assert run_kernel() == "1"
    index_size, code_size = (
        next(tmp_path.rglob(name)).stat().st_size for name in ("*.nbi", "*.nbc")
    )
    size_limit = (index_size + code_size) // 2
    assert index_size < size_limit < code_size

    (tmp_path / "example.py").write_text(KERNEL_SOURCE.format(20))
    assert (
        run_kernel(
            f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({size_limit}, {size_limit}))"
        )
        == "20"
    )
    assert run_kernel() == "20"


def flip_object_code(content):
    """Change the kernel's constant in its machine code and bitcode, leaving a valid pickle."""
    constant = CONSTANT.to_bytes(4, "little")
    assert constant in content
    return content.replace(constant, (CONSTANT ^ 1).to_bytes(4, "little"))


CONSTANT = 123_456_789
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: random.Random(0).randbytes(len(content)),
}


def run_kernels(directory, calls):
    """Evaluate `calls`, (module, argument) pairs, in a new process. Return results and misses."""
    script = f"""
from importlib import import_module
for module, argument in {calls!r}:
    kernel = import_module(module).kernel
    print(kernel(argument), kernel.stats.cache_misses.total())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-B", "-c", script]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=300
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.splitlines()


def test_corrupt_cache_files_are_recompiled_and_repaired(tmp_path):
    cases = {
        f"{name}_{extension}": corrupt
        for name, corrupt in CORRUPTIONS.items()
        for extension in ("nbi", "nbc")
    } | {"flipped_nbc": flip_object_code}
    for module in cases:
        (tmp_path / f"{module}.py").write_text(KERNEL_SOURCE.format(CONSTANT))
    calls = [(module, 0) for module in cases]
    run_kernels(tmp_path, calls)
    for module, corrupt in cases.items():
        (path,) = tmp_path.rglob(f"{module}.*.{module[-3:]}")
        path.write_bytes(corrupt(path.read_bytes()))
    assert run_kernels(tmp_path, calls) == [f"{CONSTANT} 1"] * len(cases)
    assert run_kernels(tmp_path, calls) == [f"{CONSTANT} 0"] * len(cases)


def test_code_with_mismatched_signature_is_not_loaded(tmp_path):
    (tmp_path / "example.py").write_text(KERNEL_SOURCE.format(1))
    calls = [("example", 1), ("example", 0.5)]
    run_kernels(tmp_path, calls)
    integer_file, float_file = sorted(tmp_path.rglob("*.nbc"))
    float_file.write_bytes(integer_file.read_bytes())
    assert run_kernels(tmp_path, calls) == ["2 0", "1.5 1"]
    assert run_kernels(tmp_path, calls) == ["2 0", "1.5 0"]


def test_watch_compilation_reports_only_inside_context():
    events, kernel = [], numba.njit(lambda x: x)
    with watch_compilation(events.append, lambda: events.append("end")):
        kernel(1)
        kernel(2)
    kernel(0.5)
    assert events == [False, "end"]
