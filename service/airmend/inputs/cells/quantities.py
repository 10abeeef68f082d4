"""Whether a column's title or a cell names the pollutant that is read, or something else that is measured."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from airmend_models.pollutants import CO, NO2, O3, PM10, PM25, POLLUTANTS, SO2, Pollutant


class Spelling(NamedTuple):
    pattern: str  # of its names, in any title or cell
    aqs_codes: str  # the EPA's, which stand for it in any table, as a pattern
    codes: dict[str, str]  # by format: what only that format calls it


def _codes(eea: int, madrid: int, uk_air: str) -> dict[str, str]:
    return {"EEA download": str(eea), "Madrid": str(madrid), "UK-AIR": uk_air}


SPELLINGS = {
    PM25.name: Spelling(
        r"pm[ _.-]?2[ _.,pd]?5(?!\d)|fine partic\w+", "88101|88502", _codes(6001, 9, "PM2.5 particulate matter")
    ),
    PM10.name: Spelling(r"(?<![a-z])pm[ _.-]?10(?!\d)", "81102|85101", _codes(5, 10, "PM10 particulate matter")),
    NO2.name: Spelling(r"(?<![a-z])no2(?!\d)|nitrogen[ _]?dioxide", "42602", _codes(8, 8, "Nitrogen dioxide")),
    O3.name: Spelling(
        r"(?<![a-z])o3(?!\d)|(?<![a-z])ozon[eo]?(?![a-z]| park)",
        "44201",
        _codes(7, 14, "Ozone") | {"AirNow HourlyAQObs": "OZONE"},
    ),
    SO2.name: Spelling(r"(?<![a-z])so2(?!\d)|sul(ph|f)ur[ _]?dioxide", "42401", _codes(1, 1, "Sulphur dioxide")),
    # "CO" is also a state, a company and a domain, so it must stand alone, or as the end of a key, or before a unit.
    CO.name: Spelling(
        r"(^|_|: |(data|values|readings|measurements|payload|fields)\.)co(?=$| ?[(\[]|[ _-](pp|[uμm]g|conc|42101))"
        r"|(?<= )(?-i:CO)(?= ?[(\[])|carbon[ _]?monoxide",
        "42101",
        _codes(10, 6, "Carbon monoxide"),
    ),
}
DERIVED = r"aqi|24 ?-?h|daily|nowcast|volatile|rolling|running"
NOT_HOURLY = rf"{DERIVED}|_measured|(?<![a-z])(index|flag|units?|status|qc|valid|count|min|max|sd|std)(?![a-z])"
NOT_PARTICLES = r"(?<![a-z])pp[bm](?![a-z])"
# What is easily taken for one of the five beside PM2.5: 8 h means, NOx "as NO2", the coarse fraction, metals in PM10,
# a sensor's voltages, and what Plantower's drivers call PM1.0.
LOOKALIKES = (
    r"(?<!\d)8[ _-]?h|nox|oxides|10 ?[-_\u2013] ?2[.,_]?5|coarse|ratio\b| in pm|pm10_(standard|env)"
    r"|(?<![a-z])(raw|mv|volts?|voltage|we|ae|op[12]|adc|zero|span|offset|alarm|limit|forecast)(?![a-z])"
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
        ruled_out = [NOT_HOURLY, *[NOT_PARTICLES] * (not pollutant.molar_mass)]
        ruled_out += [] if pollutant.name == PM25.name else [LOOKALIKES, *others]
        self._ruled_out = re.compile("|".join(ruled_out), re.I)
        self._other = re.compile("|".join([QUANTITY.pattern, f"({own.pattern}).*({DERIVED})", *others]), re.I)
        self.is_wanted, self.is_other = map(lru_cache(maxsize=4096), (self._is_wanted, self._is_other))

    def _is_wanted(self, text: str) -> bool:
        return bool(self.word_or_code.search(plain(text))) and not self._ruled_out.search(plain(text))

    def _is_other(self, text: str) -> bool:
        return bool(self._other.search(plain(text))) and not self.is_wanted(text)

    def is_quantity(self, text: str) -> bool:
        return self.is_wanted(text) or self.is_other(text)


names_for = lru_cache(Names)


@lru_cache(maxsize=4096)
def pollutants_in(text: str, form: str = "") -> frozenset[Pollutant]:
    """Those that a title or a cell names, by any usual name or by the code of a format."""
    names = {pollutant: names_for(pollutant) for pollutant in POLLUTANTS.values()}
    return frozenset(one for one, own in names.items() if own.is_wanted(text) or own.codes.get(form) == text)
