from policies.lint import Level, Problem, Rule, hookimpl


class MissingOwner(Rule):
    """A task has the default owner, so its alerts reach nobody."""

    name = "missing-owner"
    level = Level.ERROR

    def check_dag(self, context):
        for task in context.dag.tasks:
            if task.owner == "airflow":
                yield Problem(task.task_id, f"`{task.task_id}` has no owner.", "Set `owner` to your team's name.")


@hookimpl
def skipguard_get_rules():
    return [MissingOwner()]
