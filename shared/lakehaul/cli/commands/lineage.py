from typing import Annotated

from typer import Option

from lakehaul.cli.options import DEFAULT_CONFIG, ConfigFile, Json, LakeUrl, Names, open_project


def command(
    names: Names = None,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Show which table is made from which.

    With names, only what those come from and lead to. Example: lakehaul lineage ga4_sessions --mermaid
    """
    from lakehaul import lineage
    from lakehaul.cli.output import print_json, print_table, say

    project = open_project(config, lake)
    graph = lineage.graph(project.config, project.lake, tuple(names or ()))
    if as_json:
        print_json(**dict(graph))
    elif mermaid:
        say(graph.mermaid())
    else:
        lines = ((node.name, node.kind, ", ".join(graph.inputs(node.name))) for node in graph.in_order())
        print_table(("name", "kind", "made from"), lines)
