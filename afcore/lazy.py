"""Packages whose public names load on first use, because numba and the like are slow to import."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def export_lazily(package: dict[str, Any], names_by_module: Mapping[str, str]) -> None:
    """Give a package's `globals()` the names, separated by spaces, of each of its modules."""
    modules = {name: module for module, names in names_by_module.items() for name in names.split()}

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(import_module(f"{package['__name__']}.{modules[name]}"), name)
        return package[name]

    package.update(__all__=sorted(modules), __getattr__=load, __dir__=lambda: sorted(modules))
