"""Determine what each task instance and run waits for, and group those waits by root cause."""
