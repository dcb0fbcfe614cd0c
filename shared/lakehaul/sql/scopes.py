"""What the names in a query stand for: stored tables, CTEs, and columns that are plain copies."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlglot import exp

from lakehaul.core.names import LAYERS
from lakehaul.sql.parsing import parse

Node = TypeVar("Node", bound=exp.Expr, covariant=True)


class Query:
    """A query with its table names resolved. Make a new one after changing the tree."""

    def __init__(self, sql: str | exp.Expr) -> None:
        self.tree = parse(sql) if isinstance(sql, str) else sql
        self.tables: dict[str, list[Source[exp.Table]]] = {}
        """The stored tables by their full names, and the places where each is read."""
        self._ctes: dict[int, tuple[exp.Table, exp.CTE]] = {}
        for table in self.tree.find_all(exp.Table):
            if not table.db and (cte := _cte_in_sight(table)):
                self._ctes[id(table)] = table, cte
            elif isinstance(table.this, exp.Identifier | exp.Dot):
                parts = [part.name for part in table.parts]
                if len(parts) == 2 and parts[0].lower() in LAYERS:
                    parts[0] = parts[0].lower()
                self.tables.setdefault(".".join(parts), []).append(Source(table, self))

    def cte(self, node: exp.Expr) -> exp.CTE | None:
        """The CTE that a table's name stands for, if any."""
        return self._ctes[id(node)][1] if id(node) in self._ctes else None

    def readers(self, body: exp.Expr, *, namesakes: bool = False) -> list["Source[exp.Expr]"]:
        """Where a subquery or a CTE is read. With `namesakes`, also where other CTEs of its name are."""
        holder = body.parent
        if not isinstance(holder, exp.CTE):
            return [Source(holder, self)] if isinstance(holder, exp.Subquery) else []
        return [
            Source(table, self)
            for table, cte in self._ctes.values()
            if cte is holder or (namesakes and cte.alias.lower() == holder.alias.lower())
        ]


def _cte_in_sight(table: exp.Table) -> exp.CTE | None:
    """The nearest of its name. sqlglot's Scope minds case, skips some clauses, and misses later recursive CTEs."""
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.recursive else parent.expressions[: node.index]
        else:
            visible = parent.ctes if isinstance(parent, exp.Query) and node.arg_key != "with_" else []
        for cte in reversed(visible):
            if isinstance(cte, exp.CTE) and cte.alias.lower() == table.name.lower():
                return cte
        node = parent
    return None


@dataclass(frozen=True, eq=False)
class Source(Generic[Node]):
    """One place where a query reads a table, a CTE or a subquery."""

    node: Node
    query: Query

    @property
    def alias(self) -> str:
        return self.node.alias_or_name.lower()

    @property
    def select(self) -> exp.Select | None:
        """The SELECT that has it directly after FROM or JOIN."""
        return self.node.parent_select if isinstance(self.node.parent, exp.From | exp.Join) else None

    def owns(self, node: exp.Expr, columns: Collection[str]) -> bool:
        """Whether the node names one of these columns of the source. All names are in lower case."""
        is_local = isinstance(node, exp.Column) and not node.db and node.table.lower() in ("", self.alias)
        return is_local and node.name.lower() in columns

    def copies(self, item: exp.Expr, columns: Collection[str]) -> dict[str, str]:
        """The outputs of a SELECT item that are plain copies of these columns, each with its column."""
        star = item.this if isinstance(item, exp.Column) and item.table.lower() == self.alias else item
        if isinstance(star, exp.Star):
            changed = [*(star.args.get("except_") or ()), *(star.args.get("replace") or ())]
            return {name: name for name in set(columns) - {c.alias_or_name.lower() for c in changed}}
        value = item.unalias()
        return {item.alias_or_name.lower(): value.name.lower()} if self.owns(value, columns) else {}
