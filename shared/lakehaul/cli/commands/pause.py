from lakehaul.cli.options import DEFAULT_CONFIG, ConfigFile, Json, LakeUrl, SourceName, open_chosen_lake


def command(
    source: SourceName, config: ConfigFile = DEFAULT_CONFIG, lake: LakeUrl = None, as_json: Json = False
) -> None:
    """Stop loading a source, here and in a deployment of the same lake."""
    from lakehaul.cli.output import print_json, say

    open_chosen_lake(config, lake).pause(source)
    if as_json:
        print_json(source=source, paused=True)
    else:
        say(f"{source} is paused. `lakehaul resume {source}` starts it again.")
