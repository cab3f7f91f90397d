"""The parts from which commands build their arguments."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from mpieof.errors import InputError
from mpieof.options import Options, flag_of, whole_number
from mpieof.options.recipes import RECIPES
from mpieof.options.table import GROUPS

if TYPE_CHECKING:
    from mpieof.parallel.team import Team

Command = Callable[[argparse.Namespace, "Team"], None]
_COUNT = whole_number(1)


class Parser(argparse.ArgumentParser):
    """A parser whose errors are like all others."""

    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def add_command(
    commands: Any,
    run: Command,
    name: str,
    purpose: str,
    example: str,
    parallel: bool = True,
) -> Parser:
    """Declare a command. One that is not `parallel` gets a team of one, and starts no MPI."""
    description = f"{purpose[0].upper()}{purpose[1:]}."
    epilog = f"example:\n  {example}"
    parser = commands.add_parser(name, help=purpose, description=description, epilog=epilog)
    parser.set_defaults(run=run, parallel=parallel)
    return parser


def value_of(flag: str, parse: Callable[[str], int] = _COUNT) -> Callable[[str], int]:
    """The `type` of an argument, by default a count. Its errors are worded like those of `pca`."""

    def convert(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentError(None, f"{flag} {text}: {error}") from error

    return convert


def add_output(parser: Parser, metavar: str, required: bool = True) -> None:
    """Add `-o` and `--overwrite`."""
    parser.add_argument(
        "-o", "--output", type=Path, required=required, metavar=metavar, help="the file to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def add_event_log(parser: Parser) -> None:
    """Add `--event-log`."""
    parser.add_argument(
        "--event-log", type=Path, metavar="FILE.jsonl", help="add this run's events to a log"
    )


def add_csv(parser: Parser) -> None:
    """Add `--csv`."""
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="also write the standardized PCs as a table"
    )


def add_options(
    parser: Parser, names: Iterable[str] | None = None, unstated: Iterable[str] = ()
) -> None:
    """Add the options of `pca`, or some `names`, by group. Some defaults may be `unstated`."""
    groups = {title: parser.add_argument_group(title) for title in GROUPS}
    for option in fields(Options):
        if names is not None and option.name not in names:
            continue
        flag, about = flag_of(option.name), option.metadata
        add = groups[about["group"]].add_argument
        if option.default is False:
            # A switch that a recipe or a result can turn on has a --no- form too.
            both = any(option.name in recipe for recipe in RECIPES.values())
            action = argparse.BooleanOptionalAction if both else "store_true"
            add(flag, action=action, default=None, help=about["help"])
            continue
        shown = option.default not in (None, ()) and option.name not in unstated
        help = about["help"] + f" (default: {option.default})" * shown
        add(
            flag,
            action="append" if about.get("repeated") else "store",
            metavar=about["metavar"],
            help=help,
        )


def with_scratch(arguments: argparse.Namespace) -> dict[str, Any]:
    """The given options. Scratch files go beside the output, unless they say otherwise."""
    return {"scratch": arguments.output.parent} | given_options(arguments)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `pca` that the command line gave, for `Options.of`."""
    values = {option.name: getattr(arguments, option.name, None) for option in fields(Options)}
    return {name: value for name, value in values.items() if value is not None}
