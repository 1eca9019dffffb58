"""Never worse than stock Airflow: where stock is right, the package changes nothing that an author can observe."""

import json
import re
from functools import partial

from tests.cluster.cases import parametrize_cases
from tests.support.dag_driver import format_logical_date
from tests.support.site_settings import MUTATED_POOL_SLOTS


def get_result(dag):
    query = """select t.run_id, t.task_id, t.region_index, x.key, x.value from xcom_v2 x
               join task_instance t on t.id = x.task_instance_id where t.dag_id = :dag_id and t.working_set"""
    xcoms = {tuple(row[:4]): normalize_xcom(row.value) for row in dag.cluster.execute_sql(query, dag_id=dag.dag_id)}
    runs = dag.get_runs()
    return {
        "run_states": {hour: run.state for hour, run in runs.items()},
        "grid": {hour: run.task_states for hour, run in runs.items()},
        "executed_labels": {hour: run.executed_labels for hour, run in runs.items()},
        "events": sorted(dag.get_events()),
        "xcoms": xcoms,
    }


def normalize_xcom(value):
    """Sort the task ids in a decision, which Airflow lists in set order."""
    value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    return {key: sorted(task_ids) for key, task_ids in value.items()} if isinstance(value, dict) else value


def run_to_completion(dag, hours=(2,), flags=()):
    dag.unpause(*flags)
    dag.wait_for_runs(*hours)
    return get_result(dag)


def run_with_callbacks(dag):
    run_to_completion(dag, hours=(2, 3))
    # A worker runs callbacks and listeners after it has reported the final state.
    for task_id in ("load", "ordered", "mapped[0]", "mapped[1]", "gate", "sensor"):
        dag.wait_for_event(f"success:{task_id}@2")
    for event in ("success:gate@3", "skipped:sensor@3", "listener_skipped:sensor"):
        dag.wait_for_event(event)
    return get_result(dag)


def rerun_tasks(dag, hour, task_ids, flags=()):
    run_to_completion(dag, [hour])
    dag.set_flags(*flags)
    dag.clear_tasks(*task_ids)
    return run_to_completion(dag, [hour])


def close_gate_again(dag):
    dag.set_flags("invert:gate@2")
    dag.clear_tasks("gate")
    dag.wait_for_state("gate", 2, "success")
    dag.wait_for_scheduler_loops()


def close_gate_while_task_runs(dag):
    dag.unpause("block:report@2")
    dag.wait_for_event("start:report@2")
    close_gate_again(dag)
    dag.unset_flags("block:report@2")
    return run_to_completion(dag)


def close_gate_before_task_resumes(dag):
    dag.unpause("block:report@2")
    dag.wait_for_event("start:report@2")
    dag.set_flags("pause:report")
    dag.unset_flags("block:report@2")
    dag.wait_for_event("paused:report")
    close_gate_again(dag)
    dag.unset_flags("pause:report")
    return run_to_completion(dag)


def block_first_try_of_gate(dag):
    dag.unpause("block:gate@2")
    dag.wait_for_state("report", 2)
    dag.unset_flags("block:gate@2")
    return run_to_completion(dag)


def kill_task(dag):
    dag.unpause("block:load@2")
    dag.wait_for_event("start:load@2")
    dag.mark_tasks("failed", "load", run=2)
    dag.wait_for_event("on_kill:load@2")
    return {"grid": dag.wait_for_runs(2)}


def skip_during_earlier_run(dag, interfere=None, hours=(2, 3)):
    """Let 03:00 finish while `load` runs at 02:00, call `interfere`, then let all runs finish."""
    dag.unpause("block:load@2")
    dag.wait_for_state("load", 2, "running")
    dag.wait_for_runs(3)
    if interfere:
        interfere(dag)
    dag.unset_flags("block:load@2")
    return run_to_completion(dag, hours)


def delete_xcoms(dag):
    query = "delete from xcom_v2 where task_instance_id in (select id from task_instance where dag_id = :dag_id)"
    dag.cluster.execute_sql(query, dag_id=dag.dag_id)


def finish_stub(dag):
    dag.mark_tasks("success", "stub", run=2)  # No worker here can run it.


def fill_pool(dag):
    dag.cluster.call_api("POST", "pools", {"name": "single_slot", "slots": 1})
    return skip_during_earlier_run(dag)


run_closed_gate = partial(run_to_completion, hours=[3])
run_both_hours = partial(run_to_completion, hours=[2, 3])
ALL_TASKS = ("gate", "extract", "report")

#: Each case's script, and some expected states by hour, which show that the script had the intended effect.
CASES = {
    "open_gate": (run_to_completion, {2: {"load": "success", "end": "success"}}),
    "teardown": (run_both_hours, {3: {"load": "skipped", "teardown": "success"}}),
    "failed_gate": (
        partial(run_to_completion, flags=["fail:gate@2"]),
        {2: {"load": "upstream_failed", "report": "success"}},
    ),
    "gate_opens_on_rerun": (
        partial(rerun_tasks, hour=3, task_ids=ALL_TASKS, flags=["invert:gate@3"]),
        {3: {"report": "success"}},
    ),
    "gate_closes_on_rerun": (
        partial(rerun_tasks, hour=2, task_ids=ALL_TASKS, flags=["invert:gate@2"]),
        {2: {"report": "skipped"}},
    ),
    "gate_cleared_alone": (partial(rerun_tasks, hour=2, task_ids=["gate"]), {2: {"report": "success"}}),
    "gate_closes_while_task_runs": (close_gate_while_task_runs, {2: {"report": "success"}}),
    "gate_closes_during_deferral": (close_gate_before_task_resumes, {2: {"report": "success"}}),
    "slow_first_try_of_gate": (block_first_try_of_gate, {2: {"extract": "skipped", "report": "success"}}),
    "mapped_group": (run_to_completion, {2: {"load[0]": "success", "load[1]": "skipped", "report": "success"}}),
    "mapped_gate": (run_to_completion, {2: {"load": "success"}}),
    "branch_join": (run_both_hours, {2: {"right": "skipped", "join": "success"}, 3: {"join": "skipped"}}),
    "join_directly_after_branch": (run_to_completion, {2: {"join": "success"}}),
    "task_reads_branch_decision": (run_to_completion, {2: {"read_decision": "success", "load": "skipped"}}),
    "hooks": (run_to_completion, {2: {"conditional": "success", "mapped[1]": "success"}}),
    "callbacks_and_listener": (run_with_callbacks, {3: {"load": "skipped", "ordered": "skipped"}}),
    "fail_fast": (run_to_completion, {2: {"load[0]": "success"}}),
    "killed_task": (kill_task, {2: {"load": "failed"}}),
    "ambiguous_task_ids": (run_to_completion, {2: {"load": "success", "other": "skipped"}}),
    "wide_fan_out": (run_closed_gate, {3: {"task_49": "skipped"}}),
    "long_chain": (run_both_hours, {2: {"task_49": "skipped"}, 3: {"task_49": "skipped"}}),
    "loop": (run_to_completion, {2: {"report": "skipped"}}),
    "once_schedule": (run_to_completion, {2: {"load": "success"}}),
    "tuple_doc_md": (run_to_completion, {2: {"load": "success"}}),
    "cosmos_watcher": (run_both_hours, {3: {"producer": "skipped", "model": "success", "alert": "skipped"}}),
    "gate_subclasses": (run_closed_gate, {3: {"registered": "success", "dynamic_super": "success", "load": "skipped"}}),
    "external_python": (run_to_completion, {2: {"load_with_package": "success", "load_without_package": "success"}}),
    "stub_after_sensor": (partial(skip_during_earlier_run, interfere=finish_stub), {3: {"stub": "skipped"}}),
    "expansion_over_gate_output": (
        partial(skip_during_earlier_run, hours=(2, 3, 4)),
        {3: {"load": "skipped"}, 4: {"load[0]": "success"}},
    ),
    "deleted_xcoms": (partial(skip_during_earlier_run, interfere=delete_xcoms), {3: {"load": "skipped"}}),
    "removed_gate": (
        partial(skip_during_earlier_run, interfere=lambda dag: dag.deploy_new_version()),
        {3: {"load": "skipped"}},
    ),
    "full_pool": (fill_pool, {3: {"load": "skipped"}}),
    "empty_operator_with_hook": (skip_during_earlier_run, {2: {"empty": "success"}, 3: {"empty": "skipped"}}),
}


@parametrize_cases({dag_id: script for dag_id, (script, _) in CASES.items()})
def test_result_equals_stock(case, stock, guarded):
    assert guarded == stock
    for hour, expected_states in CASES[case.dag_id][1].items():
        assert expected_states.items() <= guarded["grid"][hour].items()


@parametrize_cases(run_to_completion, "hooks")
def test_each_hook_runs_once(guarded):
    expected = ["default_pre:from_default_args", "argument:argument", "method:method", "generator:generator"]
    expected += ["rows=1:generator", "skip_if:conditional", "default_pre:mapped[1]", "post:gate", "post:mapped[1]"]

    assert {event: guarded["events"].count(f"{event}@2") for event in expected} == dict.fromkeys(expected, 1)


def get_stored_dag(dag):
    [(data,)] = dag.cluster.execute_sql("select data from serialized_dag where dag_id = :dag_id", dag_id=dag.dag_id)
    text = data if isinstance(data, str) else json.dumps(data)
    # The clusters differ in the DAG file's path, of which the file's module name contains a hash.
    return json.loads(re.sub(r"unusual_prefix_[0-9a-f]+", "", text.replace(str(dag.cluster.home), "")))


@parametrize_cases(get_stored_dag, "open_gate", "teardown", "branch_join", "hooks", "fail_fast")
def test_stored_dag_equals_stock(stock, guarded):
    assert guarded == stock


def get_mutated_pool_slots(dag):
    dag.unpause()
    dag.wait_for_runs(2)
    return dag.call_api("GET", f"/dagRuns/{dag.get_run_id(2)}/taskInstances/mutated")["pool_slots"]


@parametrize_cases(get_mutated_pool_slots, "open_gate")
def test_site_policy_still_applies(guarded):
    assert guarded == MUTATED_POOL_SLOTS


def run_tasks_test_command(dag):
    dag.cluster.run_shell(f"airflow tasks test {dag.dag_id} load {format_logical_date(2)}")
    return dag.get_events()


@parametrize_cases(run_tasks_test_command, "tasks_test_command")
def test_tasks_test_command_runs_guarded_task(stock, guarded):
    assert guarded == stock == ["start:load@2", "done:load@2"]
