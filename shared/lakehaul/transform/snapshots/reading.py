"""`curated.NAME_current` and `curated.NAME FOR SYSTEM_TIME AS OF t`, as filters on the history."""

from typing import TYPE_CHECKING

from lakehaul.config import Config
from lakehaul.core.errors import ConfigError
from lakehaul.core.names import LAYERS

if TYPE_CHECKING:
    from sqlglot import exp

CURRENT = "_current"


def valid_at(moment: str) -> str:
    return f"valid_from <= {moment} AND (valid_to IS NULL OR valid_to > {moment})"


def rewrite(tree: "exp.Expr", config: Config) -> "exp.Expr":
    """The same tree if it has neither, and otherwise a copy."""
    from sqlglot import exp

    from lakehaul.sql.parsing import parse

    for place in (version.parent for version in tree.find_all(exp.Version)):
        if isinstance(place, exp.Table) and place.db.lower() in LAYERS and not place.catalog:
            name = place.name.lower()
            if place.db.lower() != "curated" or name not in config.snapshots:
                meant = name.removesuffix(CURRENT)
                fix = f"Use it on curated.{meant}." if meant in config.snapshots else "Remove it."
                raise ConfigError(
                    f"FOR SYSTEM_TIME AS OF needs a snapshot, and {place.db}.{place.name} keeps no history. {fix}"
                )

    taken = {*config.models, *config.snapshots, *config.dimensions, *config.facts}

    def filtered(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Table) or node.db.lower() != "curated" or node.catalog:
            return node
        name, version = node.name.lower(), node.args.get("version")
        if version and name in config.snapshots:
            condition = valid_at(f"CAST({version.expression.sql('bigquery')} AS TIMESTAMP)")
        elif name not in taken and (name := name.removesuffix(CURRENT)) in config.snapshots:
            condition = "valid_to IS NULL"
        else:
            return node
        rows = parse(f"SELECT * FROM curated.`{name}` AS _history WHERE {condition}")
        alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(node.name))
        return exp.Subquery(this=rows, alias=alias, joins=node.args.get("joins"))

    rewritten = tree.transform(filtered) if config.snapshots else tree
    return tree if rewritten == tree else rewritten
