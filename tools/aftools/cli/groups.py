"""Option groups: one parameter of a command that stands for several options. Typer has none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, get_args


@dataclass(frozen=True)
class Group:
    """Marks a parameter whose value `build` makes from the options in its own signature."""

    build: Callable[..., object]


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer must see it, with each group replaced by its options.

    A command may declare one of a group's options itself, to give it another default or help.
    """
    own = signature(command).parameters
    groups = {
        name: mark.build
        for name, parameter in own.items()
        for mark in get_args(parameter.annotation)
        if isinstance(mark, Group)
    }
    options: dict[str, Parameter] = {}
    for name, parameter in own.items():
        members = signature(groups[name]).parameters if name in groups else {name: parameter}
        options |= {key: own.get(key, member) for key, member in members.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        for name, build in groups.items():
            values[name] = build(**{key: values[key] for key in signature(build).parameters})
        command(**{name: values[name] for name in own})

    parameters = [option.replace(kind=Parameter.KEYWORD_ONLY) for option in options.values()]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {name: option.annotation for name, option in options.items()}
    return run
