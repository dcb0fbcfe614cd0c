"""The GoogleSQL in sql/, filled in with a source's settings.

The numbered files are the stages of `<source>_events`. Each adds columns to the one before it, so
BigQuery runs them as one query and the embedded engine runs a few at a time, on just what they read.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa

from lakehaul.config.ga4 import Ga4Settings, column_for
from lakehaul.core import nested
from lakehaul.packages.ga4 import cleaning, domains, layout, parameters, patterns, sites
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.sql.quoting import identifier, literal

_FOLDER = Path(__file__).parent
_STAGES = {path.stem[3:]: path.name for path in sorted(_FOLDER.glob("sql/[0-9]*.sql"))}


def exclusions(settings: Ga4Settings) -> list[str]:
    """The reasons, duplicates aside, for which these settings drop rows."""
    possible = {
        "audience_trigger": True,
        "excluded_event": settings.exclude_events,
        "excluded_hostname": settings.exclude_hostnames or settings.include_hostnames,
        "excluded_parameter": settings.exclude_when,
        "measurement_protocol": settings.drop_measurement_protocol,
    }
    return [reason for reason, applies in possible.items() if applies]


class Rules:
    def __init__(self, source: str, settings: Ga4Settings, *, in_fast_path: bool = False) -> None:
        """The fast path has functions that GoogleSQL lacks, and columns that it has worked out in Arrow."""
        built_in, crediting = parameters.built_in(settings), parameters.crediting(settings)
        self.templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_FOLDER / "sql"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters["literal"] = literal
        names: dict[str, Any] = {
            "source": source,
            "settings": settings,
            "in_fast_path": in_fast_path,
            "sites": sites.built_in(),
            "site_patterns": partial(_site_patterns, source, settings),
            "own_channels": cache(partial(_own_channels, source, settings)),
            "suffix_rules": domains.suffix_rules,
            "domain_name": domains.DOMAIN_NAME,
            "excluding": parameters.excluding(settings),
            "store_events": parameters.STORE_EVENTS,
            "purchase_events": parameters.PURCHASE_EVENTS,
            "key_events": {name: column_for(name) for name in settings.key_events},
            "other_key_events": parameters.other_key_events(settings),
            "session_params": parameters.session_columns(settings),
            "cost_table": settings.cost and ".".join(map(identifier, settings.cost.rsplit(".", 2))),
            "crediting": crediting,
            "other_networks": [name for name in crediting if name not in parameters.GOOGLE_IDS],
            "exclusions": exclusions(settings),
            "layout": layout.events(settings),
            "built_in": built_in,
            "location": next(parameter for parameter in built_in if parameter.key == "page_location"),
            "traffic": parameters.TRAFFIC,
            "click_ids": parameters.click_ids(settings),
            "hosts": patterns.hosts,
            "query_pattern": patterns.query_value,
            "number_patterns": patterns.NUMBERS,
            "strip_patterns": patterns.stripping(settings.strip_url_params),
            "export": EVENTS,
            "exported_columns": cleaning.PLAIN_COLUMNS,
            "item": EVENTS.field("items").type.value_type,
            "leaves": list(_leaves(EVENTS)),
            "type_of": cleaning.type_of,
            "cleaning": cleaning.cleaning,
            "needs_cleaning": lambda field: cleaning.needs_cleaning(field, bool(settings.strip_url_params)),
        }
        for section in ("event_params", "user_properties", "item_params", "url_params"):
            names[section] = parameters.custom(getattr(settings, section))
        self.templates.globals.update(names)

    def table(self, name: str) -> str:
        """The query of one table, such as `sessions`."""
        stages = {"events": list(_STAGES), "reconciliation": ["export", "page", "hits", "twins", "content"]}
        return self.templates.get_template(f"{name}.sql").render(stages=self._chain(stages.get(name, ())))

    def stages(self, names: Iterable[str], columns: Iterable[str]) -> str:
        """A query for these columns, which runs just these stages over the table `given`.

        `event_key` is the text that `key_hash` is the hash of.
        """
        macros: Any = self.templates.get_template("macros.sql").module
        wanted = {name: macros.event_key() if name == "event_key" else name for name in columns}
        return self.templates.get_template("events.sql").render(stages=self._chain(names), layout=wanted)

    def stage(self, name: str, previous: str) -> str:
        return self.templates.get_template(_STAGES[name]).render(previous=previous)

    def _chain(self, names: Iterable[str]) -> dict[str, str]:
        stages, previous = {}, "given"
        for name in names:
            stages[name] = self.stage(name, previous)
            previous = f"{name}_stage"
        return stages


def _site_patterns(source: str, settings: Ga4Settings) -> list[tuple[str, str]]:
    return [(kind, patterns.hosts(names, reach)) for kind, reach, names in sites.lists(source, settings)]


def _own_channels(source: str, settings: Ga4Settings) -> list[tuple[str, str]]:
    from lakehaul.packages.ga4 import channels

    return channels.conditions(source, settings)


def _leaves(schema: pa.Schema) -> Iterator[tuple[str, str | None]]:
    """The path and type of every value outside the lists."""
    for node in nested.walk(schema):
        if not (node.in_list or nested.children(node.field.type)):
            yield node.path, cleaning.type_of(node.field)
