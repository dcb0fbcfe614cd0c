"""The command line. Each module in `commands/` is one command, and imports what it needs only when run."""

import errno
import functools
import gc
import importlib
import io
import json
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lakehaul.cli import commands
from lakehaul.core.errors import ConfigError, LakehaulError

_FIRST = (
    "demo",
    "init",
    "doctor",
    "plan",
    "preview",
    "run",
    "test",
    "reprocess",
    "status",
    "verify",
    "query",
    "report",
)


def _with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            sys.stdout = sys.stderr  # or Python tries again on its way out
            raise SystemExit("Error: the disk is full. Free some space and run again.") from None
        except LakehaulError as error:
            if options.get("as_json"):
                print(json.dumps({"error": str(error)}))
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None

    return wrapper


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lakehaul {version('lakehaul')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="lakehaul",
        help="Move BigQuery data and GA4 exports into an open lakehouse, and prove that every row arrived.",
        epilog="Exit status: 0 done, 1 some work failed (the rest is finished), 2 bad usage or config.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in sorted(names, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST)):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        summary = module.command.__doc__.partition("\n")[0]  # whole, where the default would cut it short
        app.command(name.replace("_", "-"), short_help=summary)(_with_plain_errors(module.command))
    return app


def main() -> None:
    # Imports make many long-lived objects and no garbage, so collecting during them, or at exit, is wasted.
    gc.set_threshold(100_000, 50, 100)
    # numpy's linear algebra is never used, and its idle threads would spin on the cores that encode.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's allocator would ask for huge pages, which hold more memory and are slow to get in a virtual machine.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it looks through every installed package
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no failure
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()()
    finally:
        gc.freeze()
