from typing import Annotated

import typer
from typer.testing import CliRunner

from aftools.cli.groups import Group, expand_groups


def size(width: int = 4, height: int = 3):
    return width, height


def invoke(command, *words):
    app = typer.Typer()
    app.command()(expand_groups(command))
    return CliRunner().invoke(app, words).output.strip()


def test_a_command_gets_the_value_that_its_group_builds():
    def show(shape: Annotated[tuple, Group(size)], name: str):
        print(name, shape)

    assert invoke(show, "card", "--height", "9") == "card (4, 9)"


def test_a_command_may_redeclare_an_option_of_its_group():
    def show(shape: Annotated[tuple, Group(size)], width: int = 7):
        print(width, shape)

    assert invoke(show) == "7 (7, 3)"
