from lakehaul.cli.options import (
    DEFAULT_CONFIG,
    ConfigFile,
    DryRun,
    Json,
    LakeUrl,
    Name,
    Yes,
    confirm,
    open_project,
)


def command(
    name: Name,
    dry_run: DryRun = False,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Delete a table, or all of a source's raw tables, for good.

    Example: lakehaul drop raw.crm_orders
    """
    from lakehaul.cli.output import print_json, say

    project = open_project(config, lake)
    tables = project.drop(name, dry_run=True)
    if not dry_run:
        if not yes:
            confirm(f"Delete {', '.join(tables)} from {project.config.lake}? It cannot be undone.")
        project.drop(name)
    if as_json:
        print_json(tables=tables, dry_run=dry_run)
    else:
        say(f"{'Would drop' if dry_run else 'Dropped'} {', '.join(tables)}.")
        say("The next run makes afresh any table that lakehaul.toml still asks for.")
