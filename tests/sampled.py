"""Messages of stations that send several samples an hour."""

import json
from datetime import UTC, datetime

import numpy as np
from hypothesis import strategies as st
from replays import LATER, START, town

from airmend.engine.batches import HOUR_S
from airmend.inputs.messages import decode
from airmend_models.pollutants import PM25

STATIONS = town(*"ABCDEF")
SEEDS = st.sampled_from(range(75))


def message(station, minute, pm25, zone=UTC, **fields):
    time = datetime.fromtimestamp(START * HOUR_S + round(minute * 60), zone).isoformat()
    return {"station": station, "time": time, "pm25": pm25, **fields}


def every(minutes, values, first=0, station="A", **fields):
    return [message(station, first + n * minutes, value, **fields) for n, value in enumerate(values)]


def samples_of(messages):
    return decode([json.dumps(one).encode() for one in messages], LATER).of(PM25).samples


def untidy(rng, hours=30):
    """Stations of several rhythms, with lost samples, outages, error codes, retractions and repeats."""
    messages = []
    rhythms = [(10, {}), (15, {"stamps": "end"}), (2.03, {}), (5, {"period": "5min"}), (60, {}), (61, {})]
    for station, (minutes, fields) in zip("ABCDEF", rhythms, strict=True):
        minute = np.arange(minutes * ("stamps" in fields) + 4 * (minutes == 61), hours * 60, minutes)
        values = (25 + 10 * np.sin(minute / 200) + rng.normal(0, 1, len(minute))).round(1)
        outage = rng.integers(200, hours * 60)
        lost = (rng.random(len(minute)) < 0.1) | ((minute > outage) & (minute < outage + rng.integers(400)))
        for at, value, is_lost, luck in zip(minute, values, lost, rng.random(len(minute)), strict=True):
            odd = at > 130 and minutes < 60
            if at <= 130 or not is_lost:
                value = -1 if odd and luck < 0.02 else -999 if odd and luck < 0.04 else value
                messages += [(at, message(station, at, value, **fields))] * (1 + int(luck > 0.9))
                messages += [(at + 300, message(station, at, value, **fields, valid=False))] * (
                    bool(odd and 0.5 < luck < 0.51)
                )
    return messages
