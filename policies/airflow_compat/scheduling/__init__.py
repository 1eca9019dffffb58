"""The Airflow internals that `policies.scheduler` uses."""
