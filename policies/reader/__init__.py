"""Convert an Airflow DAG and its source code to the model."""
