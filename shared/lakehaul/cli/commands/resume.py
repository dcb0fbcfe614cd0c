from lakehaul.cli.options import DEFAULT_CONFIG, ConfigFile, Json, LakeUrl, SourceName, open_chosen_lake


def command(
    source: SourceName, config: ConfigFile = DEFAULT_CONFIG, lake: LakeUrl = None, as_json: Json = False
) -> None:
    """Load a paused source again."""
    from lakehaul.cli.output import print_json, say

    open_chosen_lake(config, lake).resume(source)
    if as_json:
        print_json(source=source, paused=False)
    else:
        say(f"{source} is resumed. The next run or sweep catches up.")
