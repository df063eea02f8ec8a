"""Runs clang-tidy in parallel over those of the named files that a build compiles.

Nine tenths of its time go into parsing the same headers, so a folder's sources are checked as one text, as the unity
build compiles them. A folder that is not clean is checked again file by file, which puts each finding at its own line.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

GCC_ONLY = {"-mtls-dialect=gnu2", "-fno-tree-coalesce-vars", "-fira-region=one"}  # clang lacks them.


class Unit(NamedTuple):
    """What the sources that can be checked together have in common."""

    folder: Path
    object_folder: Path  # It differs for each target, and so keeps two programs' main() apart.
    flags: tuple[str, ...]


def sources_by_unit(build: Path, files: set[Path]) -> dict[Unit, list[Path]]:
    units: dict[Unit, list[Path]] = {}
    remaining = set(files)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source in remaining:
            remaining.remove(source)  # A kernel is compiled once per instruction set, and checked only once.
            _compiler, *flags, _o, output, _c, _source = shlex.split(entry["command"])
            unit = Unit(source.parent, Path(output).parent, tuple(flag for flag in flags if flag not in GCC_ONLY))
            units.setdefault(unit, []).append(source)
    return units


def findings(source: Path, unit: Unit) -> str | None:
    # Warnings are the compiler's job, and the build already treats them as errors.
    flags = [*unit.flags, "-w", f"-iquote{unit.folder}"]
    command = ["clang-tidy-22", "--quiet", "--config-file=.clang-tidy", str(source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode != 0 else None


def clean_together(sources: list[Path], unit: Unit) -> bool:
    # The files are joined and not included, since some checks look only at the main file.
    with tempfile.NamedTemporaryFile(suffix=".cpp") as joined:
        Path(joined.name).write_bytes(b"".join(source.read_bytes() for source in sources))
        return findings(Path(joined.name), unit) is None


def count_clean(sources: list[Path], unit: Unit, alone: bool) -> int:
    if not alone and len(sources) > 1 and clean_together(sources, unit):
        return len(sources)
    reports = [report for source in sources if (report := findings(source, unit)) is not None]
    print(*reports, sep="", end="", flush=True)
    return len(sources) - len(reports)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument(
        "--alone", action="store_true", help="check each source alone, which also finds missing includes"
    )
    arguments = parser.parse_args()

    units = sources_by_unit(arguments.build, {file.resolve() for file in arguments.files})
    largest_first = sorted(units, key=lambda unit: -len(units[unit]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(lambda unit: count_clean(units[unit], unit, arguments.alone), largest_first))
    total = sum(map(len, units.values()))
    print(f"{clean} of {total} sources are clean")
    return 0 if clean == total else 1


if __name__ == "__main__":
    sys.exit(main())
