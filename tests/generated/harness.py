"""Check one case: its steps with the package, the comparison with stock Airflow, and the end of its runs."""

import contextlib

from policies.policy.import_reporting import WARNING_TAG
from tests.generated.checks import Violation
from tests.generated.dag_generator import generate_lint_dag
from tests.generated.environment import Environment, open_airflow
from tests.generated.generator import SEEDS_PER_DAG, generate_case
from tests.generated.lint_replay import replay_lint_errors
from tests.generated.probe import Probe
from tests.generated.recovery import finish_history
from tests.generated.stock_process import get_final_state, start_stock_process


class Harness:
    def __init__(self, environment, probe, run_on_stock):
        self.environment, self.probe, self.run_on_stock = environment, probe, run_on_stock

    def check_seed(self, seed):
        """Return the features that occurred for `seed`, or raise `InvariantViolation`."""
        features = self.check_case(generate_case(seed))
        if seed % SEEDS_PER_DAG == 0:
            features |= replay_lint_errors(generate_lint_dag(seed), self.run_on_stock, seed)
        return features

    def check_case(self, case):
        """Return the features that occurred in `case`, or raise `InvariantViolation`."""
        runner = self.environment.create_runner(case)
        try:
            with self.probe.observe_history(case.dag.runtime):
                runner.run_steps()
                if case.is_compared:
                    runner.report(self._compare_with_stock(runner))
                finish_history(runner)
        except Exception as error:
            error.add_note(f"{case!r}\n{runner.format_trace()}")
            raise
        return runner.features | {"history", f"runtime {case.dag.runtime}"}

    def _compare_with_stock(self, runner):
        actual, expected = get_final_state(runner), self.run_on_stock(runner.case)
        if WARNING_TAG not in runner.deployment.dag.tags and actual.serialized_json != expected.serialized_json:
            yield Violation("stored-dag", "the stored DAG differs from stock Airflow's")
        # Promises 1 and 2 require another result where stock Airflow overtakes a run or starts a skipped task.
        if broken_kinds := expected.violation_kinds & {"order", "skipped-task-scheduled", "skipped-task-ran"}:
            runner.features.update(f"stock Airflow breaks a promise: {kind}" for kind in broken_kinds)
            return
        runner.features.add("compared with stock Airflow")
        for name in ("task_states", "execution_counts", "run_states"):
            ours, stock = getattr(actual, name), getattr(expected, name)
            if keys := sorted(key for key in ours | stock if ours.get(key, "absent") != stock.get(key, "absent")):
                details = (f"{key}: {ours.get(key, 'absent')}, on stock {stock.get(key, 'absent')}" for key in keys)
                yield Violation("differs-from-stock", f"{name}: {'; '.join(details)}")


@contextlib.contextmanager
def open_harness():
    with start_stock_process() as run_on_stock, open_airflow() as connection, Probe().install() as probe:
        yield Harness(Environment(connection, probe), probe, run_on_stock)
