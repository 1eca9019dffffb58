import contextlib
import shutil
import threading
import types

import pytest
from airflow.policies import hookimpl

import policies
from policies import cluster_policy
from policies.doctor import diagnose_installation, scheduler_checks
from policies.doctor.shadowing import check_shadowing
from policies.scheduler.activation import SchedulerStatus
from tests.support import bags
from tests.support.installation import PROJECT_ROOT


def build_plugin(name, **functions):
    module = types.ModuleType(name)
    vars(module).update({hook_name: hookimpl(function) for hook_name, function in functions.items()})
    return module


def diagnose(*plugins):
    """Run `doctor` with these policies. Airflow calls the last one first."""
    with bags.use_policies(*plugins):
        return diagnose_installation()


def get_messages(diagnosis, status):
    return "\n".join(f"{check.name}: {check.message}" for check in diagnosis.checks if check.status == status)


@pytest.fixture
def stub_statuses(monkeypatch):
    def stub(read_statuses):
        monkeypatch.setattr(scheduler_checks, "create_session", contextlib.nullcontext)
        monkeypatch.setattr("policies.scheduler.activation.read_scheduler_statuses", lambda session: read_statuses())

    return stub


@pytest.mark.parametrize(
    ("file", "status"),
    [
        ("policies/__init__.py", "problem"),
        ("policies.py", "problem"),
        ("policies/no_init.py", "problem"),
        ("policies/bucket.json", "ok"),
    ],
)
def test_reports_other_module_named_policies(tmp_path, file, status):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    [check] = check_shadowing([str(PROJECT_ROOT), str(tmp_path), str(tmp_path)])
    assert (check.status, str(tmp_path) in check.message) == (status, status == "problem")


def test_second_copy_is_a_problem_only_if_airflow_imports_it(tmp_path):
    (tmp_path / "policies").mkdir()
    shutil.copy(policies.__file__, tmp_path / "policies")
    directories = [str(PROJECT_ROOT), str(tmp_path)]
    assert [check.status for check in check_shadowing(directories)] == ["warning"]
    assert [check.status for check in check_shadowing(reversed(directories))] == ["problem"]


def test_site_wrapper_counts_even_if_it_refuses_the_sample_dag():
    def task_policy(task):
        if task.owner == "airflow":
            raise ValueError("no owner")
        policies.task_policy(task)

    diagnosis = diagnose(build_plugin("site", task_policy=task_policy))
    assert (diagnosis.active, diagnosis.count_problems()) == (True, 0)
    assert "could not be checked: ValueError: no owner" in get_messages(diagnosis, "warning")


def test_unrelated_policy_does_not_count():
    def task_policy(task):
        raise ValueError("no owner")

    diagnosis = diagnose(build_plugin("site", dag_policy=lambda dag: None, task_policy=task_policy))
    assert not diagnosis.active
    assert "Not active" in get_messages(diagnosis, "problem")


def test_dag_policy_alone_is_not_active():
    diagnosis = diagnose(build_plugin("site", dag_policy=lambda dag: policies.dag_policy(dag)))
    assert "leaves out `task_policy`" in get_messages(diagnosis, "problem")


def test_replacing_the_guard_conflicts_only_after_our_policy():
    other = build_plugin("other", task_policy=lambda task: setattr(task, "prepare_for_execution", print))
    wrapper = build_plugin("site", task_policy=lambda task: policies.task_policy(task))
    assert f"(other = {__name__}) replaces the guard" in get_messages(diagnose(other, wrapper), "problem")
    assert "guard in place: task_policy of entry point (other" in get_messages(diagnose(cluster_policy, other), "ok")


@pytest.mark.parametrize(
    ("option", "value", "status", "message"),
    [
        ("RUNTIME", "maybe", "problem", "allowed values: on, guard, off"),
        ("RUNTME", "guard", "problem", "Did you mean `runtime`"),
        ("OVERRIDES_FILE", "/absent.yaml", "problem", "/absent.yaml: cannot be read"),
        ("ORDER", "all", "warning", "order no longer exists"),
        ("RUNTIME", "guard", "warning", "`runtime = guard`"),
        ("RUNTIME", "off", "warning", "`runtime = off`"),
    ],
)
def test_reports_setting(monkeypatch, option, value, status, message):
    monkeypatch.setenv(f"AIRFLOW__SKIPGUARD__{option}", value)
    diagnosis = diagnose(cluster_policy)
    assert message in get_messages(diagnosis, status)
    assert (diagnosis.active, diagnosis.count_problems()) == (True, 1 if status == "problem" else 0)


def test_shows_and_validates_overrides(monkeypatch, tmp_path):
    path = tmp_path / "overrides.yaml"
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(path))
    path.write_text("overrides:\n- {dag: legacy_*, runtime: guard}\n- {order: all}")
    assert "line 2: runtime = guard for dag legacy_*" in get_messages(diagnose(cluster_policy), "ok")
    path.write_text("overrides:\n- {rules: {never-run: off}}\n")
    assert "line 2: unknown rule `never-run`" in get_messages(diagnose(cluster_policy), "problem")


def test_failed_self_check_makes_the_policy_inactive(monkeypatch):
    monkeypatch.setattr("policies.scheduler.attachment._attachment_errors", [AttributeError("no update_state")])
    diagnosis = diagnose(cluster_policy)
    assert not diagnosis.active
    assert "AttributeError: no update_state" in get_messages(diagnosis, "problem")


@pytest.mark.parametrize(
    ("runtime", "inactive_reason", "status", "message"),
    [
        ("on", None, "ok", "has the checks active"),
        ("guard", None, "warning", "started with `runtime = guard`, but it is `on` here"),
        ("off", None, "problem", "started with `runtime = off`"),
        (None, "No record.", "problem", "runs without the checks. No record."),
    ],
)
def test_reports_each_running_scheduler(stub_statuses, runtime, inactive_reason, status, message):
    stub_statuses(lambda: [SchedulerStatus(1, "a", "on", None), SchedulerStatus(2, "b", runtime, inactive_reason)])
    diagnosis = diagnose(cluster_policy)
    assert f"The scheduler on b (job 2) {message}" in get_messages(diagnosis, status)
    assert [scheduler["active"] for scheduler in diagnosis.schedulers] == [True, status != "problem"]


def test_no_running_scheduler_is_a_warning(stub_statuses):
    stub_statuses(list)
    assert "No scheduler is running" in get_messages(diagnose(cluster_policy), "warning")


def test_unresponsive_database_is_a_warning(stub_statuses, monkeypatch):
    release = threading.Event()
    stub_statuses(release.wait)
    monkeypatch.setattr(scheduler_checks, "DATABASE_TIMEOUT_SECONDS", 0)
    diagnosis = diagnose(cluster_policy)
    release.set()
    assert "no answer in 0 seconds" in get_messages(diagnosis, "warning")
    assert (diagnosis.schedulers, diagnosis.count_problems()) == (None, 0)
