"""What an operator can choose about maps: which sites may read the GeoJSON, and where the page's tiles come from."""

import re
from dataclasses import dataclass

from airmend_models.errors import AirmendError

ANY_ORIGIN = "*"
# Narrower than a URL's grammar, as it goes into headers: no password, wildcard or separator can pass.
ORIGIN = re.compile(r"https?://[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?", re.ASCII | re.IGNORECASE)
TILE_PLACEHOLDERS = {"{z}", "{x}", "{y}"}


@dataclass(frozen=True)
class MapSettings:
    origins: tuple[str, ...] = ()
    tiles: str | None = None  # a URL with {z}, {x} and {y}
    attribution: str | None = None

    def __post_init__(self) -> None:
        for origin in self.origins:
            if origin != ANY_ORIGIN and not ORIGIN.fullmatch(origin.removesuffix("/")):
                raise AirmendError("--map-origin must be * or a site with no path, such as https://maps.example.org")
        # No message repeats the URL, which may hold a key.
        if self.tiles and not (self.tiles_origin and set(re.findall(r"\{.*?\}", self.tiles)) == TILE_PLACEHOLDERS):
            raise AirmendError(
                "--map-tiles must name one host, with no password, and have {z}, {x} and {y} and no other placeholder, "
                "as in https://tiles.example.org/{z}/{x}/{y}.png"
            )
        if bool(self.tiles) != bool(self.attribution):
            raise AirmendError("--map-tiles and --map-attribution go together: the page credits the tiles' source")

    @property
    def tiles_origin(self) -> str | None:
        origin = "/".join((self.tiles or "").split("/")[:3])
        return origin if ORIGIN.fullmatch(origin) else None

    def allows(self, origin: str) -> bool:
        return ANY_ORIGIN in self.origins or origin in map(_as_browsers_send, self.origins)


def _as_browsers_send(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
