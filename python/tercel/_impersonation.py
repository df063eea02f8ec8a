"""Makes another engine's import name, and its entry among the installed packages, resolve to a drop-in module."""

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, DistributionFinder
from importlib.util import module_from_spec
from os import PathLike
from pathlib import Path
from types import ModuleType


class _Distribution(Distribution):
    def __init__(self, name: str, version: str) -> None:
        self._metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: Provided by Tercel\n"

    def read_text(self, filename: str) -> str | None:
        return self._metadata if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return Path(__file__).parent / path


class _Finder(DistributionFinder):
    """Libraries look an engine's version up before they import it, and some run pip if there is none."""

    def __init__(self, name: str, version: str) -> None:
        self._name = name
        self._distribution = _Distribution(name, version)

    def find_spec(self, *_: object) -> None:
        return None

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> list[Distribution]:
        wanted = context.name if context else None
        return [self._distribution] if wanted is None or wanted.lower().replace("-", "_") == self._name else []


def _folders_of(name: str) -> list[str]:
    """Where the real package is, if it is installed. Nothing of it is run."""
    spec = PathFinder.find_spec(name)
    return list(spec.submodule_search_locations or []) if spec else []


def impersonate(name: str, version: str, modules: Mapping[str, ModuleType]) -> None:
    """`modules` are by import name. If the package `name` is not among them, one is made to hold them.

    Any other module of the package, such as a quantizer, still comes from the real one, and imports these in its turn.
    """
    if all(sys.modules.get(alias) is module for alias, module in modules.items()):
        return
    if sys.modules.get(name) is not None:
        raise RuntimeError(f"{name} is already imported, and its users would keep it; call install() before that")
    if name not in modules:
        package = sys.modules[name] = module_from_spec(ModuleSpec(name, loader=None, is_package=True))
        vars(package).update({alias.rpartition(".")[2]: module for alias, module in modules.items()})
        vars(package)["__version__"] = version
    sys.modules.update(modules)
    sys.modules[name].__path__ = [*sys.modules[name].__path__, *_folders_of(name)]
    sys.meta_path.insert(0, _Finder(name, version))
