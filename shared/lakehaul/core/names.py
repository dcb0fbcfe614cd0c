"""A table's name, and the ways in which a user may write it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

LAYERS = ("raw", "curated", "control")


@dataclass(frozen=True)
class TableName:
    """As SQL writes it: `raw.ga4_events` is the name `ga4_events` in the layer `raw`."""

    layer: str
    """Empty for a name without one, such as `orders` or `my-project.sales.orders`."""
    name: str
    source: str | None = field(default=None, compare=False)
    """Of a raw table, where it is known. The name alone cannot tell, since a source's may hold `_` too."""

    @classmethod
    def parse(cls, text: str) -> Self:
        layer, dot, name = text.partition(".")
        return cls(layer, name) if dot and layer in LAYERS else cls("", text)

    @classmethod
    def curated(cls, name: str) -> Self:
        return cls("curated", name)

    def __str__(self) -> str:
        return f"{self.layer}.{self.name}" if self.layer else self.name

    def answers_to(self, text: str) -> bool:
        """A user may write it in full, leave out the layer, or name its source."""
        return text in (str(self), self.name, self.source)

    def may_be_of(self, source: str) -> bool:
        """Whether a raw table of that source could have this name."""
        return self.layer in ("raw", "") and self.name.startswith(f"{source}_")


def renamed(name: str, names: Mapping[str, str]) -> str:
    """`names` gives another full name for each. One that ends in `*` stands for all that start so."""
    for old, new in names.items():
        if name == old:
            return new
        if old.endswith("*") and name.startswith(old[:-1]):
            return new[:-1] + name.removeprefix(old[:-1])
    return name
