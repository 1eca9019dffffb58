"""Adapt Airflow's metadata database for `policies.history`. Importing this package imports no ORM; its modules do."""
