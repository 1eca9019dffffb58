"""Operator classes that several DAG files of the cluster tests share."""

from airflow.sdk.bases.branch import BaseBranchOperator
from airflow.sdk.bases.skipmixin import SkipMixin

from tests.support.dag_imports import START, BaseOperator, DateTimeTrigger
from tests.support.scripted_tasks import is_even_hour, record_event, run_scripted_task


class PlainSkipMixinGate(BaseOperator, SkipMixin):
    """A gate that Airflow serializes as a non-gate. It skips every descendant on odd hours."""

    def execute(self, context):
        if not is_even_hour(**context):
            self.skip(context["ti"], self.get_flat_relatives(upstream=False))


class SkippingBranch(BaseBranchOperator):
    """A branch that skips every descendant on odd hours, as `LLMBranchOperator` does when a review rejects."""

    def choose_branch(self, context):
        if not is_even_hour(**context):
            self.skip(context["ti"], self.get_flat_relatives(upstream=False))
        return list(self.downstream_task_ids)


class DeferringOperator(BaseOperator):
    """A scripted task that then defers once, and records "resume"."""

    def execute(self, context):
        run_scripted_task(**context)
        self.defer(trigger=DateTimeTrigger(moment=START), method_name="resume")

    def resume(self, context, event=None):
        record_event(context, "resume")
