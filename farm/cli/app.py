"""Builds the typer application from the catalogue. A command's module is imported only once it is chosen."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from farm.cli import options
from farm.cli.catalogue import COMMANDS, GROUPS, Listing
from farm.version import VERSION
from farm_workers.collector import importing

_PURPOSE = "Finds out whether a change in an LLM's logits is rounding or a bug."
_EXIT_STATUSES = "Exit status: 0 no regression, 1 a regression, 2 bad input, 3 no answer, 130 interrupted."


class _Command(TyperCommand):
    """An option whose metavar ends in `...` takes every word up to the next option, as in `--run 4 5`."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        greedy = {flag for each in self.params if str(each.metavar).endswith("...") for flag in each.opts}
        words: list[str] = []
        taking = None
        for word in args:
            if word.startswith("-"):
                taking = word if word in greedy else None
            elif taking and words[-1] != taking:
                words.append(taking)
            words.append(word)
        return super().parse_args(ctx, words)


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _LazyGroup(_Group):
    """It starts with only each command's help, which is enough to list, suggest and complete their names."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load(args[0]), args[0])
        return super().resolve_command(ctx, args)


def build() -> TyperGroup:
    app = typer.Typer(
        cls=_LazyGroup,
        help=_PURPOSE,
        epilog=_EXIT_STATUSES,
        no_args_is_help=True,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    for title, listings in GROUPS.items():
        for name, listing in listings.items():
            root.add_command(TyperCommand(name, rich_help_panel=title, **_help(listing)))
    return root


def load(name: str) -> TyperCommand | TyperGroup:
    with importing():
        module = import_module(f"farm.cli.{name}")
    listing = COMMANDS[name]
    app = typer.Typer(cls=_Group, add_completion=False)
    if listing.actions:
        # With no action, the module's own `run` serves if it has one.
        default = getattr(module, "run", None)
        group = app.callback(
            invoke_without_command=bool(default), no_args_is_help=not default, **_help(listing)
        )
        group(default or _group)
        for word, action in listing.actions.items():
            app.command(word, cls=_Command, **_help(action))(module.ACTIONS[word])
    else:
        app.command(name, cls=_Command, **_help(listing))(module.run)
    command = typer.main.get_command(app)
    assert isinstance(command, TyperCommand | TyperGroup)
    return command


def _with_bare_flags(params: list[Any]) -> list[Any]:
    """Typer's help would show `<bool>` after each flag, as if it took a value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


def _help(listing: Listing) -> dict[str, Any]:
    """A list of commands shows `short_help`, and a command's own page shows `help`."""
    example = f"[dim]$ {listing.example}[/dim]"
    return {"help": f"{listing.summary}\n\n{example}", "short_help": f"{listing.summary}\n{example}"}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"logit-farm {VERSION}")
        raise typer.Exit


def _root(
    db: options.Db = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declares the options that may come before a command."""


def _group(db: options.Db = None) -> None:
    """Declares the option that may come between a command and its action."""
