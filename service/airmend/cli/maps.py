"""The settings of maps."""

from typing import Any

from airmend.cli.settings import setting, together
from airmend.outputs.monitoring.maps import MapSettings

map_settings = together(
    setting(
        "--map-origin",
        multiple=True,
        metavar="ORIGIN",
        help="A site whose pages may read /api/stations.geojson, such as https://maps.example.org, or * for any. "
        "Repeat it for several.",
    ),
    setting(
        "--map-tiles",
        metavar="URL",
        help="Tiles behind the status page's map, such as https://tiles.example.org/{z}/{x}/{y}.png.",
    ),
    setting("--map-attribution", metavar="TEXT", help="The credit that the tiles' source asks for."),
)


def take_map_settings(options: dict[str, Any]) -> MapSettings:
    """Remove what `map_settings` added to a command's options."""
    return MapSettings(tuple(options.pop("map_origin")), options.pop("map_tiles"), options.pop("map_attribution"))
