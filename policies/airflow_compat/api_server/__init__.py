"""Adapt Airflow's plugin interface. `plugin_base` loads in every process, `dependencies` in the API server only."""
