"""Lists the lines of src that a coverage build has not run, and fails if over a tenth: count_lines.py BUILD_FOLDER

A line has run if it has in any of its copies: templates and kernels are compiled many times.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
LEAST_SHARE = 0.9


def main(build: str) -> int:
    has_run: defaultdict[Path, dict[int, bool]] = defaultdict(dict)
    for notes in Path(build, "src").rglob("*.gcno"):
        report = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True)
        for file in json.loads(report.stdout)["files"]:
            path = Path(build, file["file"]).resolve()
            for line in file["lines"] if path.is_relative_to(SOURCES) else []:
                has_run[path][line["line_number"]] = has_run[path].get(line["line_number"], False) or line["count"] > 0

    for path, lines in sorted(has_run.items()):
        if missed := [number for number in sorted(lines) if not lines[number]]:
            print(f"{path.relative_to(SOURCES.parent)}:", *missed)
    verdicts = [verdict for lines in has_run.values() for verdict in lines.values()]
    share = sum(verdicts) / len(verdicts)
    print(f"{sum(verdicts):,} of {len(verdicts):,} lines in {len(has_run)} files have run: {share:.1%}")
    return 0 if share >= LEAST_SHARE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
