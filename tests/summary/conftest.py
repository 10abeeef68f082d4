from datetime import UTC, datetime, timedelta

import polars as pl
import pytest


@pytest.fixture(scope="session")
def records_of():
    def records(values, start="2023-01-01", station="A", status="observed", revision=1, flags=()):
        """Hours from the UTC midnight of `start` on. A value of None has no record."""
        first = datetime.fromisoformat(start).replace(tzinfo=UTC)
        frame = pl.DataFrame(
            {
                "station": station,
                "time": [first + timedelta(hours=hour) for hour in range(len(values))],
                "pm25": pl.Series(values, dtype=pl.Float64),
                "status": status,
                "revision": [revision] * len(values),
                "flags": pl.Series([list(flags)] * len(values), dtype=pl.List(pl.String)),
            }
        )
        return frame.drop_nulls("pm25")

    return records
