"""Compute the runs of timetables, and match sensors, triggers and markers with their targets across DAGs."""
