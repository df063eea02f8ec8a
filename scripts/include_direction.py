"""Checks that includes point the way that the table of folders in docs/architecture.md says."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = ROOT / "include"


def allowed_folders() -> dict[Path, set[Path]]:
    """A row names others by the last part of their paths, and they come before it."""
    allowed: dict[Path, set[Path]] = {}
    page = (ROOT / "docs/architecture.md").read_text()
    for folders, others in re.findall(r"^\| (`\w+/[^|]*)\|[^|]*\|([^|]*)\|$", page, re.MULTILINE):
        names = {name.strip() for name in others.split(",")}
        below = {folder for known, own in allowed.items() if known.name in names for folder in own}
        allowed |= {ROOT / name: {ROOT / name, *below} for name in re.findall("`(.*?)`", folders)}
    return allowed


def faults() -> Iterator[str]:
    allowed = allowed_folders()

    def folder_of(path: Path) -> Path | None:
        return next((parent for parent in path.parents if parent in allowed), None)

    tops = {ROOT / folder.relative_to(ROOT).parts[0] for folder in allowed}
    for source in sorted(path for top in tops for path in top.rglob("*") if path.suffix in (".c", ".cpp", ".h")):
        name, folder = source.relative_to(ROOT), folder_of(source)
        if folder is None:
            yield f"{name}: its folder is not in the table"
            continue
        for included in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', source.read_text(), re.MULTILINE):
            places = [(start / included).resolve() for start in (source.parent, folder, ROOT / "src", PUBLIC)]
            header = next((place for place in places if place.is_file()), None)
            if header and PUBLIC not in header.parents and folder_of(header) not in allowed[folder]:
                yield f"{name}: {folder.relative_to(ROOT)}/ may not include {included}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
