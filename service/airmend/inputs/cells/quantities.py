"""Whether a column's title or a cell names the pollutant that is read, or something else that is measured."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from airmend_models.pollutants import PM25, Pollutant


class Spelling(NamedTuple):
    pattern: str  # of its names, in any title or cell
    aqs_codes: str  # the EPA's, which stand for it in any table, as a pattern
    codes: dict[str, str]  # by format: what only that format calls it


SPELLINGS = {
    PM25.name: Spelling(
        r"pm[ _.-]?2[ _.,pd]?5(?!\d)|fine partic\w+",
        "88101|88502",
        {"EEA download": "6001", "Madrid": "9", "UK-AIR": "PM2.5 particulate matter"},
    ),
}
DERIVED = r"aqi|24 ?-?h|daily|nowcast|volatile|rolling|running"
NOT_HOURLY = re.compile(
    rf"{DERIVED}|_measured|(?<![a-z])(index|flag|units?|status|qc|valid|count|min|max|sd|std|ppm|ppb)(?![a-z])", re.I
)
# A short name counts only as the whole text or its suffix, because a station may be called "BC Hydro".
QUANTITY = re.compile(
    r"(?<![a-z])(pm[ _.-]?(1|4|10|coarse)|no[2xy]|o3|so2|co2|nh3|h2s|ch4|t?voc|tsp|pp[bm])(?![\d])"
    r"|ozon[eo](?! park)|nitr(ic|ogen)|sul(ph|f)ur ?di|(mon|di)oxid|black[ _]?carbon|benzene|toluene|xylene|ammonia"
    r"|methane|temperatur|humid|pressure|wind[ _]?(speed|dir)|rainfall|precipitation|radiation|dew[ _]?point"
    r"|[(\[](%|°.|deg\w*|hpa|mbar|mmhg|m/s)[)\]]|(^|_|: )(no|co|bc|rh|ws|wd|bp|temp|wind|rain|noise)( ?[(\[].*)?$"
    r"|^(temp|rh)[ _]\w{1,3}$|(?-i: [NC]O) ?[(\[]|\[[nc]o\]"
    r"|(^|[ _])aqi$",
    re.I,
)


def plain(text: str) -> str:
    """Subscripts, the two mus, full-width digits and unusual spaces in their ordinary forms."""
    return unicodedata.normalize("NFKC", re.sub("(?i)</?su[bp]>", "", text)).replace("\u2212", "-")


class Names:
    """What texts name, for a reader of one pollutant."""

    def __init__(self, pollutant: Pollutant) -> None:
        own = SPELLINGS[pollutant.name]
        self.label, self.codes = pollutant.label, own.codes
        self.word = re.compile(own.pattern, re.I)
        self.word_or_code = re.compile(rf"{own.pattern}|^({own.aqs_codes})(\.0)?$", re.I)
        others = [spelling.pattern for spelling in SPELLINGS.values() if spelling is not own]
        self._other = re.compile("|".join([QUANTITY.pattern, f"({own.pattern}).*({DERIVED})", *others]), re.I)
        self.is_wanted, self.is_other = map(lru_cache(maxsize=4096), (self._is_wanted, self._is_other))

    def _is_wanted(self, text: str) -> bool:
        return bool(self.word_or_code.search(plain(text))) and not NOT_HOURLY.search(text)

    def _is_other(self, text: str) -> bool:
        return bool(self._other.search(plain(text))) and not self.is_wanted(text)

    def is_quantity(self, text: str) -> bool:
        return self.is_wanted(text) or self.is_other(text)


names_for = lru_cache(Names)
