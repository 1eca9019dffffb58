"""The parts of Airflow's DAG processor that skipguard runs itself, chiefly in the offline loader."""
