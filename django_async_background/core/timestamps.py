"""Converting epoch seconds to datetimes."""

from datetime import datetime, tzinfo

# The starts of 3 January 1 and 30 December 9999 in UTC. A datetime can hold these instants in every time zone.
MIN_TIMESTAMP = -62135424000
MAX_TIMESTAMP = 253402128000


def to_datetime(seconds: float, zone: tzinfo | None) -> datetime:
    """A time outside the two limits becomes the nearer limit, instead of raising an error."""
    return datetime.fromtimestamp(max(MIN_TIMESTAMP, min(seconds, MAX_TIMESTAMP)), zone)
