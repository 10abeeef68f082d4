"""Every input of the learned model: its name, its meaning and its scale. features/ works them out.

Levels and differences are in z. Most are then divided by the spread, a rough size of the base estimate's error, and
none names a station, so they mean the same on any network. An input that is not known is 0.

"The start" is the station's last reading before the gap, and "the end" its first after it. A residual is the station's
z less what its neighbours make of it, and a neighbour's error is the same for that neighbour alone. The closeness of
an hour is 1 for the gap's own hour, and halves at the stated distance. Centres and factors bring an input's usual range
to about -1 to 1.

At each port the corrections come first. The model adds a share of each to the base, and the rest tell it how much.
"""

from airmend_models.inputs import Input, Port
from airmend_models.local_statistics import NEIGHBOURS
from airmend_models.pollutants import POLLUTANTS

# The LSTM reads towards the gap from each side, several hours at a step.
STEPS, STEP_HOURS = 4, 4
BORDER_HOURS = STEPS * STEP_HOURS


def _correction(name: str, meaning: str, *, per_spread: bool = True) -> Input:
    return Input(name, meaning, per_spread=per_spread, is_correction=True)


def _kriged(name: str, source: str) -> Input:
    return _correction(name, f"the neighbours' {source}, already scaled, times their kriging weights", per_spread=False)


STATION = Port(
    "station",
    (),
    _correction("to_ses_idw", "SES-IDW's estimate less the base"),
    _correction("to_dcceof", "DCCEOF's estimate less the base"),
    _correction("to_kriged", "the kriged neighbours less the base"),
    _correction("start_residual", "the residual at the start"),
    _correction("end_residual", "the residual at the end"),
    _correction("recent_residual", "the mean residual near the gap"),
    _correction("step_from_start", "the change from the start to the hour before it"),
    _correction("step_from_end", "the change from the end to the hour after it"),
    _correction("to_start", "the start less the base"),
    _correction("usual_residual", "the usual residual at this time of day, smoothed over three hours"),
    _correction("usual_residual_bend", "the usual residual, less the line between those of the start and the end"),
    _correction("usual_cycle_bend", "the same for the usual daily cycle of z"),
    _correction("to_end", "the end less the base"),
    _correction("to_line", "the straight line from the start to the end, less the base"),
    _correction("to_mean", "the station's mean less the base"),
    _correction("to_yesterday", "the reading of 24 h before, less the base"),
    _kriged("residual_before_start", "error_before_start"),
    _kriged("residual_after_end", "error_after_end"),
    _kriged("region_step_back", "step_back"),
    _kriged("region_step_ahead", "step_ahead"),
    _correction("to_memory", "the long memory's estimate less the base"),
    _correction("to_bridged_memory", "to_memory, plus the base's shares of the next two"),
    _correction("memory_start_residual", "the start, less the long memory's estimate of it"),
    _correction("memory_end_residual", "the same for the end"),
    _correction("memory_recent_residual", "the mean of such residuals in the day before the gap and just after it"),
    _correction("to_lasting_cycle", "the station's mean at this time of day over months, less the base"),
    _correction("lasting_cycle_bend", "that mean, less the line between those at the times of the start and the end"),
    _correction("to_idw", "the neighbours' z, weighted by the inverse square of their distance, less the base"),
    _correction("to_median", "their median, weighted by the inverse root of their distance, less the base"),
    Input("has_ses_idw", "1 if SES-IDW has an estimate"),
    Input("has_dcceof", "1 if DCCEOF has an estimate"),
    Input("start_within_hours", "the closeness of the start, halving at 2 h", factor=2),
    Input("end_within_hours", "the closeness of the end, halving at 2 h", factor=2),
    Input("start_within_days", "the closeness of the start, halving at 24 h"),
    Input("end_within_days", "the closeness of the end, halving at 24 h"),
    Input("way_through_gap", "0 at the start or if there is no end, and 1 at the end or if there is no start"),
    Input("start_share", "the share of the start's residual that is in the base"),
    Input("end_share", "the share of the end's residual that is in the base"),
    Input("memory", "the share of a residual that is left an hour later", centre=0.5, factor=2),
    Input("freshness", "the closeness of the nearest reading of any neighbour, halving at 2 h"),
    Input("reporting", "the root of the number of neighbours that report", factor=1 / 2),
    Input("history", "h / (h + 48), for the weighted hours h in which the station has a reading"),
    Input("kriging_error", "the root of the kriging variance", per_spread=True),
    Input("disagreement", "the weighted distance of the neighbours' levels from their mix", per_spread=True),
    Input("change_size", "the root mean square of the hourly changes", per_spread=True),
    Input("recent_change_size", "the same near the gap", per_spread=True),
    Input("recent_residual_size", "the root mean square of the residuals near the gap", per_spread=True),
    Input("base", "the base estimate", centre=5, factor=1 / 3),
    Input("log_spread", "the natural logarithm of the spread", centre=-1),
    Input("day_sine", "the sine of the local standard time, with a period of 24 h"),
    Input("day_cosine", "its cosine"),
    Input("half_day_sine", "the sine with a period of 12 h"),
    Input("half_day_cosine", "its cosine"),
    Input("has_memory", "1 if the long memory has an estimate"),
    Input("remembered", "h / (h + 240), for the weighted hours h that the long memory was fitted to"),
    Input("memory_support", "the share of the long memory's weight that is on neighbours which report"),
    Input("memory_error", "its root mean square residual when it was fitted", per_spread=True),
    Input("memory_recent_error", "its mean absolute residual near the gap", per_spread=True),
    Input("region_anomaly", "how far the neighbours are above their means over months", factor=1 / 3),
    Input("surprise", "the logarithm of the disagreement over the kriging error, each plus 0.05"),
    Input("novelty", "the logarithm of the kriged neighbours over the station's mean"),
    Input("unlike_ends", "the logarithm of the kriged neighbours over the line between the gap's ends", factor=2),
    Input("log_scatter", "the logarithm of 0.05 plus the neighbours' mean distance from their median", centre=-0.5),
)

NEIGHBOUR = Port(
    "neighbours",
    (NEIGHBOURS,),
    _correction("to_level", "the neighbour's level, which is its z plus its bias, less the base"),
    _correction("recent_error", "its mean error near the gap"),
    _correction("start_error", "its error at the start"),
    _correction("end_error", "its error at the end"),
    _correction("error_before_start", "its error an hour before the start"),
    _correction("error_after_end", "its error an hour after the end"),
    _correction("to_bridged_level", "to_level, plus the base's shares of start_error and end_error"),
    # A neighbour upwind is early, and one downwind is late.
    _correction("step_back", "the change from its last reading up to this hour, to 1 h before that"),
    _correction("step_ahead", "the change from its first reading from this hour on, to 1 h after that"),
    _correction("two_steps_back", "step_back over 2 h"),
    _correction("two_steps_ahead", "step_ahead over 2 h"),
    _correction("change_while_silent", "the change between those two readings"),
    _correction("step_from_start", "its change from the start to the hour before it"),
    _correction("step_from_end", "its change from the end to the hour after it"),
    _correction("error_at_level", "its gain, times its level less the station's mean"),
    _correction("bias", "the station's mean z less the neighbour's"),
    _correction("to_lasting_level", "its z, plus the station's mean over months less its own, less the base"),
    _correction("usual_departure", "for a station with no history: its mean z in 14 days, less that of all neighbours"),
    Input("heard", "1 if it has a reading within 72 h; if not, all of its inputs are 0"),
    Input("kriging_weight", "its weight in the base"),
    Input("last_within_hours", "the closeness of its last reading up to this hour, halving at 2 h"),
    Input("next_within_hours", "the closeness of its first reading from this hour on, halving at 2 h"),
    Input("error_size", "the root of its error's variance", per_spread=True),
    Input("recent_error_size", "the root mean square of its errors near the gap", per_spread=True),
    Input("overlap", "h / (h + 24), for the weighted hours h in which it and the station have readings"),
    Input("ends_known", "at how many of the gap's two ends its own error is known"),
    Input("lag", "how late it is, over the station's mean square change plus its mean square residual", factor=3),
    Input("recent_lag", "the same near the gap", factor=2),
    Input("gain", "how its error grows with its level", factor=3),
    Input("follows", "the share of its hourly changes that the station follows", centre=0.5, factor=3),
    Input("explains", "the share of the station's hourly changes that it follows", centre=0.5, factor=3),
    Input("root_distance", "the root of its distance in km, plus 0.1", factor=1 / 4),
    Input("east", "how many km east it lies, over that root", factor=1 / 4),
    Input("north", "how many km north it lies, over that root", factor=1 / 4),
    Input("lasting_weight", "its weight in the long memory, over all three hours", factor=4),
    Input("lasting_lead", "the weight of its hour before, less that of its hour after", factor=6),
    Input("idw_weight", "its weight in to_idw", factor=2),
    Input("excess", "the logarithm of its z over the neighbours' median", factor=2),
    Input("departure_size", "for a station with no history: how far its z strays from usual_departure", factor=2),
)

# The hours up to the start, and then those from the end on. Each side runs towards the gap.
BORDER = Port(
    "borders",
    (2, BORDER_HOURS),
    Input("from_edge", "the station's z, less that at the start or the end", per_spread=True),
    Input("known", "1 if the station has a reading; if not, all three inputs are 0"),
    Input("residual", "its residual", per_spread=True),
)

# One row for each of these pollutants. "Ours" is the pollutant that is filled. See companions.py.
COMPANION_PLACES = tuple(POLLUTANTS)[:6]
COMPANION = Port(
    "companions",
    (len(COMPANION_PLACES),),
    _correction("by_residuals", "its innovation, times the slope of our residuals on its"),
    _correction("by_recent_residuals", "the same with the slope near the gap"),
    _correction("by_residual_changes", "the same with the slope of the residuals' changes over 2 h"),
    _correction("by_ratio", "its innovation, times our z over its z near the gap"),
    _correction("to_residual_estimate", "the kriged neighbours, plus its residual times the first slope, less base"),
    _correction("to_change_estimate", "our line between the ends, bent by a share of its own bend, less the base"),
    _correction("to_ratio_estimate", "its z, times our z over its z at the gap's ends, less the base"),
    _correction("to_regional_estimate", "its z, times the base over its own estimate, less the base"),
    Input("heard", "1 if it has a reading in this hour, and six beside ours; if not, all but the next are 0"),
    Input("is_ours", "1 in the row of the pollutant that is filled"),
    Input("overlap", "h / (h + 48), for the weighted hours h in which both have readings"),
    Input("innovation", "its innovation, over the root mean square of its residuals"),
    Input("bend", "its z less its line between the gap's ends, over the root mean square of its changes in 2 h"),
    Input("step", "its change since the hour before, over the same"),
    Input("step_ahead", "its change to the hour after, over the same"),
    Input("unchanged", "1 if its last three readings are the same"),
    Input("residuals_agree", "the correlation of our residuals with its", factor=2),
    Input("recent_residuals_agree", "the same near the gap", factor=2),
    Input("residual_changes_agree", "the same for the residuals' changes over 2 h", factor=2),
    Input("changes_agree", "the same for the changes of z over 2 h", factor=2),
    Input("log_ratio", "the logarithm of the base over its z", factor=3),
    Input("usual_log_ratio", "the logarithm of our z over its z near the gap", factor=3),
)

PORTS = STATION, NEIGHBOUR, BORDER, COMPANION
