from lakehaul.cli.options import DEFAULT_CONFIG, ConfigFile, First, Json, LakeUrl, Last, open_project


def command(
    first: First = None,
    last: Last = None,
    config: ConfigFile = DEFAULT_CONFIG,
    lake: LakeUrl = None,
    as_json: Json = False,
) -> None:
    """Total the bytes scanned, billed and sent across clouds, by table and month.

    The dates are those on which the work was done.
    """
    from lakehaul.cli.output import print_json, print_table, say, size

    costs = open_project(config, lake).cost(first=first, last=last)
    total = sum(cost.cost_usd for cost in costs)
    if as_json:
        return print_json(costs=costs, cost_usd=total)
    print_table(
        ("month", "table", "attempts", "scanned", "billed", "across clouds", "list price"),
        (
            (
                c.month,
                c.table,
                c.attempts,
                *map(size, (c.bytes_scanned, c.bytes_billed, c.bytes_egress)),
                f"${c.cost_usd:,.2f}",
            )
            for c in costs
        ),
    )
    return say(
        f"\n${total:,.2f} at list prices, before free allowances. Storage and functions are not included."
    )
