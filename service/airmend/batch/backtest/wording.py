"""How the terminal and the page put a report's figures."""

from typing import NamedTuple

from airmend.batch.backtest.scores import Scores
from airmend.batch.backtest.trial import AIRMEND, IDW, LAST_VALUE, LINEAR
from airmend.inputs.summary import counted
from airmend_models.pollutants import POLLUTANTS

# With fewer scored readings than this, another seed may well change the order of the methods.
FEW_READINGS = 500


class Column(NamedTuple):
    title: str
    style: str


COLUMNS = {
    "mae": Column("MAE", ".{finer}f"),
    "rmse": Column("RMSE", ".{finer}f"),
    "r2": Column("R²", ".3f"),
    "nmb": Column("NMB", "+z.1%"),
    "fe": Column("FE", ".1%"),
    "filled": Column("Filled", ".1%"),
    "missed": Column("Missed", ","),
    "false": Column("False", ","),
    "coverage": Column("Coverage", ".1%"),
    "width": Column("Width", ".{decimals}f"),
}
VIRTUAL_COLUMNS = ("mae", "rmse", "nmb", "coverage", "width")
STAGES = {"live": "Live: as each hour closes", "settled": "Settled: after the day closes"}
SPLITS = {"by_gap_length": "gap length", "by_concentration": "concentration"}
METHODS = {
    AIRMEND: "what the service would have published",
    LAST_VALUE: "the station's last reading, repeated",
    LINEAR: "a straight line between the readings at the gap's ends",
    IDW: "the neighbours' readings of that hour, with more weight on nearer ones (inverse distance weighting)",
    "SES-IDW": "IDW combined with the station's own nearby hours (simple exponential smoothing)",
    "DCCEOF": "the day's shape, rebuilt from other days and neighbours (empirical orthogonal functions)",
    "LSTM": "a recurrent neural network that reads the station's own series alone",
}


def difference(mae: float, other: float) -> str:
    """Such as "31% lower"."""
    if not other:
        return "higher" if mae else "no different"
    change = round(100 * (mae / other - 1))
    return f"{abs(change)}% {'lower' if change < 0 else 'higher'}" if change else "no different"


class Wording:
    def __init__(self, report: Scores) -> None:
        self._report, self.pollutant = report, POLLUTANTS[report["settings"]["pollutant"]]

    def figure(self, scores: Scores, key: str) -> str:
        style = COLUMNS[key].style.format(decimals=self.pollutant.decimals, finer=self.pollutant.decimals + 1)
        return "-" if scores[key] is None else format(scores[key], style)

    def methods(self, stage: str) -> Scores:
        """Those that are shown. The figures of a baseline that estimated nothing are only its stand-in's."""
        return {name: one for name, one in self._report[stage].items() if one["all"]["filled"] or name == AIRMEND}

    def measures(self, stage: str, split: str, group: str | None) -> list[Scores]:
        """Of each method that is shown, overall or in one group of a split."""
        return [one[split][group] if group else one[split] for one in self.methods(stage).values()]

    def what_was_hidden(self) -> str:
        network = self._report["network"]
        shapes = {
            "own": "the shapes of this network's own outages",
            "typical": "typical outage shapes, because this network has too few outages of its own",
        }[network["outage_shapes"]]
        idle = [name for name in self._report["settled"] if name not in self.methods("live") | self.methods("settled")]
        sentences = [
            f"Hid {network['hidden']:,} of {network['readings']:,} {self.pollutant.label} readings from "
            f"{counted(network['stations'], 'station')} ({network['first_hour'][:10]} to {network['last_hour'][:10]}) "
            f"in {shapes}, and scored {network['scored']:,}.",
            network["scored"] < FEW_READINGS and "That is few: give more days, or compare several seeds.",
            network["earlier_days"] and f"The engine also had the {counted(network['earlier_days'], 'day')} before.",
            self._companions(),
            idle and f"Not shown, having estimated nothing here: {', '.join(idle)}.",
        ]
        return " ".join(sentence for sentence in sentences if sentence)

    def _companions(self) -> str | None:
        if not (hidden := self._report["companions"]["hidden"]):
            return None
        shares = ", ".join(f"{POLLUTANTS[name].label} in {share:.0%}" for name, share in hidden.items())
        return (
            f"The stations' other instruments were hidden too, as often as real outages took them: {shares} of those "
            f"hours. What was left of them helped {self._report['companions']['helped']:.0%} of the live fills."
        )

    def virtual_rows(self) -> Scores:
        virtual = self._report["virtual"]
        return {f"{AIRMEND} {stage}": virtual[stage][AIRMEND] for stage in STAGES} | {IDW: virtual["live"][IDW]}

    def about_virtual(self) -> str:
        virtual = self._report["virtual"]
        live = virtual["live"]
        return (
            f"Hid {counted(virtual['stations'], 'station')} whole, a few at a time, and estimated their last "
            f"{counted(virtual['days'], 'day')} as places with no monitor. airmend filled {virtual['filled']:.1%} of "
            f"those hours. Its live error against IDW: {difference(live[AIRMEND]['mae'], live[IDW]['mae'])}."
        )
