"""The `airflow_local_settings.py` of a test cluster: a site's own policy, which must keep working beside ours."""

__all__ = ["task_instance_mutation_hook"]

MUTATED_POOL_SLOTS = 2


def task_instance_mutation_hook(task_instance):
    if task_instance.task_id == "mutated":
        task_instance.pool_slots = MUTATED_POOL_SLOTS
