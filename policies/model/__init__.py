"""A DAG as plain data: trigger rules, decisions, findings and simulation. Imports no Airflow."""
