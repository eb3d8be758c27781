"""The inner loops of phase and contrast, as LLVM compiles them for a Cortex-A76 (a Pi 5).

It runs on any processor, and times nothing. Exits 1 if a kernel has no loop in NEON vectors.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
import numpy as np

from afcore import measure_contrast, measure_phase
from afcore.measure import bands, binning, correlation, phase

_KERNELS = (binning.bin_rows, binning.bin_columns, correlation.correlate_strip, bands.sum_bands)
_VECTOR = re.compile(r"\bv\d+\.(16b|8h|4s|2d)|\bq\d+")
_ONE_ELEMENT = re.compile(r"\.[bhsd](?: \})?\[\d+\]|^\s*f\w+\s+[sd]\d")
_LEAST_INSTRUCTIONS = 20


class Loop(NamedTuple):
    """Counts of an innermost loop's instructions."""

    instructions: int
    vector: int
    one_element: int
    stack: int


def assembly_of(kernel: Any) -> str:
    """A kernel's code for the Cortex-A76, with that of the kernels which it calls."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("aarch64-linux-gnu")
    machine = target.create_target_machine(cpu="cortex-a76", opt=3)
    module = llvm.parse_assembly(kernel.inspect_llvm(kernel.signatures[0]))
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    return str(machine.emit_assembly(module))


def loops_in(assembly: str) -> Iterator[Loop]:
    """The blocks that branch back to their own start."""
    block = r"^(\.LBB\d+_\d+):[^\n]*\n((?:\t[^\n]*\n)*?\t(?:b\.\w+|[ct]bn?z)\t[^\n]*\1$)"
    for _, body in re.findall(block, assembly, re.MULTILINE):
        lines = body.splitlines()
        single = [line for line in lines if _ONE_ELEMENT.search(line)]
        vector = [line for line in lines if _VECTOR.search(line) and line not in single]
        yield Loop(len(lines), len(vector), len(single), body.count("[sp"))


def main() -> None:
    """Print the counts for uint16 views."""
    for module in (bands, binning, correlation, phase):
        for kernel in filter(numba.extending.is_jitted, vars(module).values()):
            kernel._cache.disable()  # numba keeps no source for what it reads from its cache
    view = np.zeros((64, 64), np.uint16)
    measure_phase(view, view, (1, 1))
    measure_contrast(view)
    vectorised = True
    print("| kernel | loops | instructions | whole vectors | single elements | on the stack |")
    print("|---|---|---|---|---|---|")
    for kernel in _KERNELS:
        loops = [n for n in loops_in(assembly_of(kernel)) if n.instructions >= _LEAST_INSTRUCTIONS]
        total, *parts = np.sum(loops, axis=0)
        shares = " | ".join(f"{part / total:.0%}" for part in parts)
        print(f"| `{kernel.__name__}` | {len(loops)} | {total} | {shares} |")
        vectorised &= bool(parts[0] > total / 2)
    sys.exit(not vectorised)


if __name__ == "__main__":
    main()
