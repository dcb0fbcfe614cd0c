from functools import partial
from typing import Annotated

from typer import Option

from lakehaul.cli.options import (
    DEFAULT_CONFIG,
    ConfigFile,
    DryRun,
    First,
    Json,
    LakeUrl,
    Last,
    Names,
    open_project,
)


def command(
    names: Names = None,
    first: First = None,
    last: Last = None,
    file: Annotated[str | None, Option(metavar="FILE", help="Load this file into the named table.")] = None,
    dry_run: DryRun = False,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Do everything that is due: sources, file loads and derived tables.

    Example: lakehaul run ga4 --from 2026-03-01 --to 2026-03-07
    """
    from lakehaul.cli.work import show, with_progress

    project = open_project(config, lake)
    if dry_run:
        show(project.plan(*names or (), first=first, last=last), as_json=as_json, batches=True)
    else:
        show(
            with_progress(partial(project.run, *names or (), first=first, last=last, file=file)),
            as_json=as_json,
        )
