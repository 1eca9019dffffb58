"""The only package that imports Airflow or uses its private names. Each module adapts the imports of one job."""
