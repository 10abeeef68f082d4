"""Whether a column's title or a cell names PM2.5, or something else that is measured beside it."""

import re
import unicodedata
from functools import lru_cache

PM25_NAME = re.compile(r"pm[ _.-]?2[ _.,pd]?5(?!\d)|fine partic\w+", re.I)
PM25 = re.compile(rf"{PM25_NAME.pattern}|^88(101|502)(\.0)?$", re.I)  # with the EPA's codes
DERIVED = r"aqi|24 ?-?h|daily|nowcast|volatile|rolling|running"
NOT_HOURLY_PM25 = re.compile(
    rf"{DERIVED}|_measured|(?<![a-z])(index|flag|units?|status|qc|valid|count|min|max|sd|std|ppm|ppb)(?![a-z])", re.I
)
# A short name counts only as the whole text or its suffix, because a station may be called "BC Hydro".
OTHER = re.compile(
    r"(?<![a-z])(pm[ _.-]?(1|4|10|coarse)|no[2xy]|o3|so2|co2|nh3|h2s|ch4|t?voc|tsp|pp[bm])(?![\d])"
    r"|ozon[eo](?! park)|nitr(ic|ogen)|sul(ph|f)ur ?di|(mon|di)oxid|black[ _]?carbon|benzene|toluene|xylene|ammonia"
    r"|methane|temperatur|humid|pressure|wind[ _]?(speed|dir)|rainfall|precipitation|radiation|dew[ _]?point"
    r"|[(\[](%|°.|deg\w*|hpa|mbar|mmhg|m/s)[)\]]|(^|_|: )(no|co|bc|rh|ws|wd|bp|temp|wind|rain|noise)( ?[(\[].*)?$"
    r"|^(temp|rh)[ _]\w{1,3}$|(?-i: [NC]O) ?[(\[]|\[[nc]o\]"
    rf"|(^|[ _])aqi$|({PM25.pattern}).*({DERIVED})",
    re.I,
)


def plain(text: str) -> str:
    """Subscripts, the two mus, full-width digits and unusual spaces in their ordinary forms."""
    return unicodedata.normalize("NFKC", re.sub("(?i)</?su[bp]>", "", text)).replace("\u2212", "-")


@lru_cache(maxsize=4096)
def names_pm25(text: str) -> bool:
    return bool(PM25.search(plain(text))) and not NOT_HOURLY_PM25.search(text)


@lru_cache(maxsize=4096)
def names_other(text: str) -> bool:
    return bool(OTHER.search(plain(text))) and not names_pm25(text)


def names_quantity(text: str) -> bool:
    return names_pm25(text) or names_other(text)
