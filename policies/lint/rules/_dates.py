"""Format the dates and durations in the messages of the cross-DAG rules."""

from datetime import datetime, timedelta

from policies.model.formatting import format_count


def format_date(date: datetime) -> str:
    return f"{date:%a %Y-%m-%d %H:%M:%S} UTC" if date.second else f"{date:%a %Y-%m-%d %H:%M} UTC"


def format_duration(duration: timedelta) -> str:
    """Return `1 day 6 hours`."""
    minutes, seconds = divmod(duration.seconds, 60)
    amounts = {"day": duration.days, "hour": minutes // 60, "minute": minutes % 60, "second": seconds}
    return " ".join(format_count(amount, unit) for unit, amount in amounts.items() if amount) or "under a second"
