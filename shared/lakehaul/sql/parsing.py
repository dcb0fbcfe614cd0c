"""Reading a GoogleSQL query: whether it is one, and which parameters it takes."""

import logging
import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from lakehaul.core.errors import ConfigError
from lakehaul.core.names import LAYERS
from lakehaul.sql.syntax.tokens import MAX_SQL_BYTES, tokenize

_WITH = "_LET"

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of statements that `parse` refuses anyway


def parse(sql: str) -> exp.Expr:
    if len(sql) > MAX_SQL_BYTES:
        raise ConfigError("The SQL is over 1 MiB, which is the limit.")
    sql = _with_expressions_as_calls(sql)
    try:
        statements = [s for s in sqlglot.parse(sql, "bigquery") if s and not isinstance(s, exp.Semicolon)]
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        where = f" at line {first['line']}, near {first['highlight']!r}" if first else ""
        what = str(first.get("description", error)).partition(" but got <")[0].partition(" for <class")[0]
        raise ConfigError(f"The SQL has a mistake{where}: {what}.") from None
    except SqlglotError:
        raise ConfigError("The SQL has a quote or a comment that is never closed.") from None
    except RecursionError:
        raise ConfigError("The SQL is nested too deeply. Move inner parts into WITH clauses.") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise ConfigError("The SQL must be one query (SELECT or WITH), with no other statement.")
    for table in list(statements[0].find_all(exp.Table)):
        if table.db and table.parts[0].name.lower() in _aliases_around(table):
            array = exp.Dot.build([exp.column(table.parts[0]), *table.parts[1:]])
            element = exp.to_identifier(table.alias_or_name)
            table.replace(exp.Unnest(expressions=[array], alias=exp.TableAlias(columns=[element])))
    for call in statements[0].find_all(exp.Anonymous):
        if call.name == _WITH:
            variables = [exp.Alias(this=v.this, alias=v.expression) for v in call.expressions[:-1]]
            call.set("this", "WITH")
            call.set("expressions", [*variables, call.expressions[-1]])
            _hide_variables(call, {variable.this.name.lower() for variable in variables})
    return statements[0]


def _hide_variables(call: exp.Anonymous, names: set[str]) -> None:
    """So that no analysis takes one for a column of its name, and a subquery for tied to that column's day or key."""
    body = call.expressions[-1]
    for column in list(body.find_all(exp.Column)) if body.find(exp.Table) else ():
        if not column.table and column.name.lower() in names:
            column.replace(exp.Anonymous(this="", expressions=[column.copy()]))


def _with_expressions_as_calls(sql: str) -> str:
    """sqlglot cannot read `WITH(a AS 1, a)`, but can read `_LET(a => 1, a)`, in which no token has moved."""
    if not re.search(r"(?i)WITH\s*\(", sql):
        return sql
    tokens, letters, in_with = list(tokenize(sql)), list(sql), [False]
    for index, token in enumerate(tokens):
        if token.key in ("(", "["):
            in_with.append(index > 0 and tokens[index - 1].key == "WITH" and token.key == "(")
            if in_with[-1]:
                letters[tokens[index - 1].start : tokens[index - 1].end] = _WITH
        elif token.key in (")", "]") and len(in_with) > 1:
            in_with.pop()
        elif token.key == "AS" and in_with[-1]:
            letters[token.start : token.end] = "=>"
    return "".join(letters)


def _aliases_around(table: exp.Table) -> set[str]:
    """In a subquery, `FROM e.items` is an array of the outer row `e`, which sqlglot takes for a table."""
    aliases: set[str] = set()
    inner = table.parent_select
    while inner and (outer := inner.parent_select):
        if inner.find_ancestor(exp.CTE, exp.From, exp.Select) is outer:
            clauses = [outer.args.get("from_"), *(outer.args.get("joins") or ())]
            aliases |= {clause.this.alias_or_name.lower() for clause in clauses if clause}
        inner = outer
    return aliases - set(LAYERS)


def bare(sql: str) -> str:
    """The query without its final semicolon and what follows, so that it can go inside another."""
    return sql[: _tokens(sql)[-1].end + 1]


def _tokens(sql: str) -> list[Token]:
    return [token for token in sqlglot.tokenize(sql, "bigquery") if token.token_type != TokenType.SEMICOLON]


def parameters(tree: exp.Expr) -> set[str]:
    return {parameter.name.lower() for parameter in tree.find_all(exp.Parameter)}
