"""The checks that skipguard adds to Airflow's scheduler. `attachment` wraps Airflow's methods with `wrappers`."""
