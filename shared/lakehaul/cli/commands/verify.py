from typing import Annotated

import typer

from lakehaul.cli.options import DEFAULT_CONFIG, ConfigFile, First, Json, LakeUrl, Last, Names, open_project


def command(
    names: Names = None,
    first: First = None,
    last: Last = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Decode every row, not only sizes and footers.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Re-check the lake's files against manifests and audit records."""
    from lakehaul.cli.output import print_json, say

    problems = open_project(config, lake).verify(*names or (), first=first, last=last, deep=deep)
    if as_json:
        print_json(problems=problems)
    else:
        for found in problems:
            say(f"{f'{found.table} {found.partition}'.strip()}: {found.problem}")
        say(f"{len(problems)} problem(s)." if problems else "Every file matches its manifest and its audit.")
    if problems:
        raise typer.Exit(1)
