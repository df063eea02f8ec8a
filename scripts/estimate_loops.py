"""Runs the kernels' inner loops in an AArch64 binary through llvm-mca: estimate_loops.py BINARY

Fails if a matrix product's loop touches the stack, or if its largest tile is too far below the peak of Neoverse N1.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

CORES = ["cortex-a53", "cortex-a55", "cortex-a72", "neoverse-n1", "neoverse-n2"]
JUDGED_CORE = "neoverse-n1"
LEAST_SHARE = 0.85
ITERATIONS = 200
MATRIX_TILES = "tiles<"


@dataclass(frozen=True)
class Product:
    name: str
    kernel_set: str
    instruction: str
    multiply_adds: int  # In one instruction.
    cores: list[str]
    function: str = MATRIX_TILES


ARMV8_2_CORES = ["cortex-a55", "neoverse-n1", "neoverse-n2"]
PRODUCTS = [
    Product("f32", "neon", "fmla", 4, CORES),
    Product("f16", "neon_fp16", "fmla", 8, ARMV8_2_CORES),
    Product("int8", "neon", "smlal", 4, CORES),
    Product("int8", "neon_dot", "sdot", 16, ARMV8_2_CORES),
    Product("int8", "neon_i8mm", "smmla", 32, ["neoverse-n2"]),
    Product("3x3 int8", "neon", "fmla", 4, CORES, "IntegerTiles::run<3, 1, 8>"),
    Product("3x3 int8", "neon_dot", "sdot", 12, ARMV8_2_CORES, "ByteTiles<1>::run<3, 1, 8>"),
]

FUNCTION = re.compile(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", re.MULTILINE)
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\s+(.*?)\s*(?://.*)?$", re.MULTILINE)
BRANCH = re.compile(r"((?:b|bl|b\.\w+|[ct]bn?z)\s.*?)0x([0-9a-f]+) <.*")
STACK = re.compile(r"\bsp\b")


def output_of(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def inner_loops(function: str) -> Iterator[list[str]]:
    """The loops that have no branch but their last."""
    block: list[tuple[int, str]] = []
    for address, instruction in INSTRUCTION.findall(function):
        if branch := BRANCH.match(instruction):
            start = int(branch[2], 16)
            if any(at == start for at, _ in block):
                yield [line for at, line in block if at >= start] + [branch[1] + "."]
            block = []
        else:
            block.append((int(address, 16), instruction))


def multiplies(loop: list[str], product: Product) -> list[str]:
    return [line for line in loop if line.split()[0] == product.instruction]


def loops_of(listing: str, product: Product) -> list[list[str]]:
    """Those of every size of tile."""
    tiles = re.compile(rf"tercel::cpu::{product.kernel_set}::.*::{product.function}")
    loops = [loop for name, body in FUNCTION.findall(listing) if tiles.search(name) for loop in inner_loops(body)]
    loops = [loop for loop in loops if multiplies(loop, product)]
    if not loops:
        sys.exit(
            f"the set {product.kernel_set} has no loop of {product.instruction} in a function named {product.function}"
        )
    return loops


def cycles(loop: list[str], core: str) -> float:
    options = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = output_of("llvm-mca-19", *options, text="\n".join(loop))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def main(binary: str) -> int:
    listing = output_of("llvm-objdump-19", "--disassemble", "--demangle", "--no-show-raw-insn", binary)
    faults = []
    print(f"{'':18}{'spills':>6}" + "".join(f"{core:>19}" for core in CORES))
    for product in PRODUCTS:
        name = f"{product.name} {product.kernel_set}"
        loops = loops_of(listing, product)
        spills = sum(bool(STACK.search(line)) for loop in loops for line in loop)
        is_judged = product.function == MATRIX_TILES
        if is_judged and spills:
            faults.append(f"{name}: {spills} instructions use the stack")
        largest = max(loops, key=lambda loop: len(multiplies(loop, product)))
        bare = multiplies(largest, product)
        work = len(bare) * product.multiply_adds
        cells = dict.fromkeys(CORES, "-")
        for core in product.cores:
            # A model's peak is its rate for the multiplies alone.
            rate, peak = work / cycles(largest, core), round(work / cycles(bare, core))
            cells[core] = f"{rate:.1f} / {peak} = {rate / peak:4.0%}"
            if is_judged and core == JUDGED_CORE and rate < LEAST_SHARE * peak:
                faults.append(f"{name}: under {LEAST_SHARE:.0%} of the peak of {core}")
        print(f"{name:18}{spills:6}" + "".join(f"{cell:>19}" for cell in cells.values()))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
