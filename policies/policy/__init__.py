"""What `dag_policy` and `task_policy` do to a DAG."""
