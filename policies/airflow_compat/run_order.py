"""Classify a timetable by whether its runs have logical dates. Both SDK and stored timetables are accepted."""


def is_partitioned(timetable: object) -> bool:
    """Return whether runs are identified by a partition key instead of a logical date."""
    # The SDK classes lack the `partitioned` attribute that their core counterparts have.
    return bool(
        getattr(timetable, "partitioned", False)
        or getattr(timetable, "partitioned_at_runtime", False)
        or any(
            cls.__name__ in ("CronPartitionTimetable", "PartitionedAssetTimetable") for cls in type(timetable).__mro__
        )
    )


def is_asset_scheduled(timetable: object) -> bool:
    """Return whether assets trigger runs that the history check orders by `(run_after, id)`."""
    return bool(getattr(timetable, "asset_triggered", False)) and not is_partitioned(timetable)
