from lakehaul.cli.options import (
    DEFAULT_CONFIG,
    ConfigFile,
    DryRun,
    First,
    Json,
    LakeUrl,
    Last,
    Name,
    open_project,
)


def command(
    name: Name,
    first: First = None,
    last: Last = None,
    dry_run: DryRun = False,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Restore the version of raw partitions that their last load replaced.

    Derived tables follow, and it stays until the source changes again.
    Example: lakehaul rollback ga4 --from 2026-03-01 --to 2026-03-01
    """
    from lakehaul.cli.work import show

    show(open_project(config, lake).rollback(name, first=first, last=last, dry_run=dry_run), as_json=as_json)
