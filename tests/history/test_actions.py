"""`skipguard force`, `clear` and `requeue`, each followed by Airflow's own scheduler code."""

import getpass
import json

import pytest

from policies.airflow_compat.metadata import xcoms
from policies.scheduler import skip_check
from tests.history.harness import DYNAMIC_MAPPING, GATED_LOAD

RUN = "d scheduled__3"
LOOP = """
    @task_group
    def g():
        create_task('load')
    create_gate() >> g.loop(max_iterations=3) >> create_task('end')
"""


def get_task_ids(instances):
    return [instance["task_id"] for instance in instances]


@pytest.mark.parametrize("has_record", [False, True], ids=["stock decision", "decision of release 0.1"])
def test_force_exempts_one_instance_and_names_what_stays_skipped(site, has_record):
    dag = site.add_dag(
        "create_gate() >> [load := create_task('load'), create_task('other')]; load >> create_task('end')"
    )
    dag.play_run(3, closed=["gate"])
    if has_record:
        dag.push_xcom(
            3, "gate", "skipguard_decision", {"version": 1, "skipped": ["end", "load", "other"], "forced": {}}
        )
    result = site.get_json(f"force {RUN} load --reason 'late\n file'")
    assert "stay skipped: end." in result["message"]
    stored = dag.get_xcoms(3, "gate")
    note = stored["skipguard_decision"]["forced"]["load"]
    assert note.startswith(f"forced by {getpass.getuser()} at ")
    assert stored == {
        "skipmixin_key": {"skipped": ["end", "other"]},
        "skipguard_decision": {"version": 1, "skipped": ["end", "load", "other"], "forced": {"load": note}},
    }
    [(*row, extra)] = site.execute_sql(
        "select owner, dag_id, run_id, task_id, extra from log where event = 'skipguard_force'"
    )
    assert row == [getpass.getuser(), "d", "scheduled__3", "load"]
    assert json.loads(extra) == {"gates": ["gate"], "forced": ["load"], "reason": "late file"}
    dag.clear_tasks(3, "other", "end")
    assert dag.run_until_idle(3) == ["load"]
    assert ": late file" in site.get_text(f"why {RUN} load")


@pytest.mark.parametrize("has_finished", [False, True])
@pytest.mark.parametrize("gate_class", ["ShortCircuitOperator", "BranchPythonOperator"])
def test_force_prints_the_commands_for_the_tasks_that_stay_skipped(site, gate_class, has_finished):
    dag = site.add_dag(f"""
        create_gate('gate', {gate_class}) >> [create_task('other'), load := create_task('load')]
        load >> [create_task('b'), create_task('c')] >> create_task('end')
        load >> create_task('alert', trigger_rule='one_failed')
    """)
    dag.play_run(3, **({"branches": {"gate": "other"}} if "Branch" in gate_class else {"closed": ["gate"]}))
    assert "add --downstream" in site.get_text(f"force {RUN} load --dry-run")
    result = site.get_json(f"force {RUN} load")
    started = dag.run_until_idle(3) if has_finished else []
    site.apply_remedy(result)
    assert sorted(started + dag.run_until_idle(3)) == ["b", "c", "end", "load"]


def test_force_does_not_suggest_downstream_where_it_forces_nothing_more(site):
    dag = site.add_dag("create_gate() >> create_task('load') >> create_task('alert', trigger_rule='one_failed')")
    dag.play_run(3, closed=["gate"])
    for option in ("--dry-run", ""):
        output = site.get_text(f"force {RUN} load {option}")
        assert ("Still skipped: alert" in output, "--downstream" in output) == (True, False)


def test_force_downstream_leaves_what_another_gate_or_a_rule_skips(site):
    dag = site.add_dag("""
        load, shared = create_task('load'), create_task('shared', trigger_rule='all_done')
        create_gate() >> load >> [mid := create_task('mid'), shared, create_task('alert', trigger_rule='one_failed')]
        mid >> create_mapped_task('fan')
        create_gate('other') >> shared
    """)
    dag.play_run(3, closed=["gate", "other"])
    result = site.get_json(f"force {RUN} load --downstream")
    assert sorted(get_task_ids(result["still_skipped"])) == ["alert", "shared"]
    assert sorted(dag.run_until_idle(3)) == ["fan[0]", "fan[1]", "load", "mid"]


@pytest.mark.parametrize(
    "command", [f"force {RUN} load --downstream", f"clear {RUN} gate --downstream", f"requeue {RUN}"]
)
def test_dry_run_changes_nothing_and_lists_the_same_changes(site, monkeypatch, command):
    dag = site.add_dag("create_gate() >> create_task('load') >> create_task('end'); create_task('slow')")
    dag.play_run(3, closed=["gate"], running=["slow"])
    before = site.dump_database()
    with monkeypatch.context() as patch:
        patch.delattr(xcoms, "store_value")  # An XCom backend is outside the transaction.
        preview = site.get_json(f"{command} --dry-run")
    assert site.dump_database() == before
    assert (preview["done"], preview["message"].split()[0]) == (True, "Would")
    assert site.get_json(command)["changed"] == preview["changed"] != []
    assert site.dump_database() != before


def test_force_adds_a_task_to_what_a_branch_followed(site):
    dag = site.add_dag("""
        create_gate('pick', BranchPythonOperator) >> [create_task('a'), b := create_task('b'), create_task('c')]
        b >> create_task('below')
    """)
    dag.play_run(3, branches={"pick": "a"})
    site.apply_remedy(site.get_json(f"why {RUN} below"))
    assert dag.get_xcoms(3, "pick")["skipmixin_key"] == {"followed": ["a", "b"]}
    dag.clear_tasks(3, "c")
    assert dag.run_until_idle(3) == ["b", "below"]


def test_force_passes_every_gate_and_keeps_earlier_exemptions(site):
    dag = site.add_dag("""
        fan = PythonOperator.partial(task_id='fan', python_callable=print).expand(op_args=[[0], [1], [2]])
        [create_gate('g1'), create_gate('g2')] >> fan
    """)
    dag.play_run(3, closed=["g1", "g2"])
    assert "Select one with --map-index" in site.get_text(f"force {RUN} fan", 2)
    assert "no map index 7" in site.get_text(f"force {RUN} fan --map-index 7", 2)
    site.get_text(f"force {RUN} fan --map-index 0")
    site.get_text(f"force {RUN} fan --map-index 2")
    dag.clear_tasks(3, "fan")
    assert sorted(dag.run_until_idle(3)) == ["fan[0]", "fan[2]"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("late --map-index 1", ["late[1]"]), ("late --downstream", ["late[0]", "late[1]", "late[2]"])],
)
def test_force_before_expansion(site, arguments, expected):
    dag = site.add_dag([DYNAMIC_MAPPING, "source >> create_gate() >> late"])
    dag.play_run(3, closed=["gate"], lengths={"source": 3})
    assert "--map-index" in site.get_text(f"force {RUN} late", 2)
    assert "it expands to 3" in site.get_text(f"force {RUN} late --map-index 3", 2)
    site.get_text(f"force {RUN} {arguments}")
    assert sorted(dag.run_until_idle(3)) == expected


def test_force_downstream_before_a_group_expands_keeps_to_its_index(site):
    dag = site.add_dag("""
        @task_group
        def g(x):
            create_task('load') >> create_task('cleanup', trigger_rule='all_done')
        source = create_task('source')
        source >> create_gate() >> g.expand(x=source.output)
    """)
    dag.play_run(3, closed=["gate"], lengths={"source": 2})
    site.get_text(f"force {RUN} g.load --map-index 1 --downstream")
    assert dag.run_until_idle(3) == ["g.load[1]", "g.cleanup[1]"]


def test_force_of_one_index_needs_the_runtime_checks(site):
    runtime = {"skipguard_runtime": {"dag": "off", "tasks": {}}}
    dag = site.add_dag([DYNAMIC_MAPPING, "source >> create_gate() >> late"], default_args=runtime)
    dag.play_run(3, closed=["gate"], lengths={"source": 3})
    assert "every index of late would run" in site.get_refusal(f"force {RUN} late --map-index 1")["message"]


def test_force_downstream_in_a_mapped_group_keeps_to_its_index(site):
    dag = site.add_dag("""
        @task_group
        def g(x):
            create_gate() >> create_task('load') >> create_task('end')
        g.expand(x=[0, 1])
    """)
    dag.play_run(3, closed=["g.gate[0]", "g.gate[1]"])
    site.get_text(f"force {RUN} g.load --map-index 1 --downstream")
    assert dag.run_until_idle(3) == ["g.load[1]", "g.end[1]"]


def test_force_downstream_runs_every_iteration_of_a_loop(site):
    dag = site.add_dag(LOOP)
    dag.play_run(3, closed=["gate"])
    assert "every iteration" in site.get_text(f"force {RUN} g.load --downstream")
    assert [label for label in dag.run_until_idle(3) if "gate" not in label] == [
        "g.load[1]",
        "g.load[2]",
        "g.load[3]",
        "end",
    ]


def test_force_inside_a_loop_exempts_one_iteration(site):
    dag = site.add_dag("""
        @task_group
        def g():
            create_gate() >> create_task('load') >> create_task('last', trigger_rule='all_done')
        g.loop(max_iterations=2)
    """)
    dag.play_run(3)
    for index in (0, 1):
        dag.push_xcom(3, "g.gate", "skipmixin_key", {"skipped": ["g.load"]}, index)
    dag.set_states(3, **{"g.load": "skipped"})
    skip_check._named_ids_cache.clear()  # A real gate stores its decision before it finishes.
    assert "Select one with --iteration" in site.get_text(f"force {RUN} g.load", 2)
    site.get_text(f"force {RUN} g.load --iteration 2")
    dag.clear_tasks(3, "g.load")
    assert dag.run_until_idle(3) == ["g.load[2]"]


@pytest.mark.parametrize(
    ("rule", "expected"), [("all_success", "a b c end"), ("none_failed_min_one_success", "a b end")]
)
def test_force_refuses_with_the_commands_for_skipped_upstream_tasks(site, rule, expected):
    dag = site.add_dag(f"""
        end = create_task('end', trigger_rule={rule!r})
        create_gate() >> create_task('a') >> [create_task('b'), create_task('c')] >> end
    """)
    dag.play_run(3, closed=["gate"])
    site.apply_remedy(site.get_refusal(f"force {RUN} end"))
    assert sorted(dag.run_until_idle(3)) == expected.split()


def test_force_refuses_a_rule_that_it_cannot_meet(site):
    site.add_dag("create_gate() >> create_task('a') >> create_task('alert', trigger_rule='one_failed')").play_run(
        3, closed=["gate"]
    )
    [remedy] = site.get_refusal(f"force {RUN} alert")["remedies"]
    assert remedy["commands"] == [f"skipguard clear {RUN} gate --downstream"]


def test_force_releases_a_waiting_task_only_with_allow_others(site):
    dag = site.add_dag("""
        create_gate('pick', BranchPythonOperator) >> [create_task('a'), b := create_task('b')]
        b >> create_task('end')
    """)
    dag.play_run(3, branches={"pick": "a"})
    dag.clear_tasks(3, "end")
    refusal = site.get_refusal(f"force {RUN} b")
    assert refusal["remedies"][0]["commands"] == [f"skipguard force {RUN} b --allow-others"]
    site.apply_remedy(refusal)
    assert dag.run_until_idle(3) == ["b", "end"]


def test_a_forced_task_still_waits_for_its_past(site):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(2, failing=["load"])
    dag.play_run(3, closed=["gate"])
    result = site.get_json(f"force {RUN} load")
    assert result["remedies"][0]["commands"] == ["skipguard clear d scheduled__2 load"]
    assert dag.run_until_idle(3) == []


@pytest.mark.parametrize(
    ("options", "states", "message"),
    [
        ({}, {}, "already succeeded"),
        ({"running": ["gate"]}, {}, "nothing skips 'load'"),
        ({"failing": ["load"]}, {}, "nothing skips 'load'"),
        ({"closed": ["gate"]}, {"load": "running"}, "the state of 'load' is running"),
        ({"closed": ["gate"]}, {"gate": "running"}, "still running"),
    ],
)
def test_force_refusals(site, options, states, message):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(3, **options)
    dag.set_states(3, **states)
    assert message in site.get_refusal(f"force {RUN} load")["message"]


def test_a_failing_xcom_backend_changes_nothing(site, monkeypatch):
    def fail_to_store(*_):
        raise OSError("the bucket is read-only")

    site.add_dag(GATED_LOAD).play_run(3, closed=["gate"])
    monkeypatch.setattr(xcoms.XCom, "_store", fail_to_store)
    before = site.dump_database()
    assert "the bucket is read-only" in site.get_text(f"force {RUN} load", 2)
    assert site.dump_database() == before


@pytest.mark.parametrize(("option", "expected"), [("", ["end", "load"]), ("--downstream", ["cleanup", "end", "load"])])
def test_clear_includes_the_tasks_that_failed_with_it(site, option, expected):
    dag = site.add_dag("create_task('load') >> [create_task('end'), create_task('cleanup', trigger_rule='all_done')]")
    dag.play_run(3, failing=["load"])
    site.get_text(f"clear {RUN} load {option}")
    assert sorted(dag.run_until_idle(3)) == expected


@pytest.mark.parametrize(("task_id", "expected"), [("b", ["b"]), ("below", ["b", "below"])], ids=["gate", "rule"])
def test_clear_warns_of_the_skip_that_it_does_not_override(site, task_id, expected):
    dag = site.add_dag("""
        create_gate('pick', BranchPythonOperator) >> [create_task('a'), b := create_task('b')]
        b >> create_task('below')
    """)
    dag.play_run(3, branches={"pick": "a"})
    assert "will be skipped" in site.get_text(f"clear {RUN} {task_id} --dry-run")
    assert "skipped" not in site.get_text(f"clear {RUN} a --dry-run")
    result = site.get_json(f"clear {RUN} {task_id}")
    assert (dag.run_until_idle(3), dag.get_state(3, task_id)) == ([], "skipped")
    site.apply_remedy(result)
    assert dag.run_until_idle(3) == expected


def test_clear_without_an_index_selects_the_failed_instances(site):
    dag = site.add_dag("""
        fan = PythonOperator.partial(task_id='fan', python_callable=print).expand(op_args=[[0], [1], [2]])
        fan >> create_task('end')
    """)
    dag.play_run(3, failing=["fan[0]", "fan[2]"])
    site.get_text(f"clear {RUN} fan")
    assert dag.run_until_idle(3) == ["fan[0]", "fan[2]", "end"]
    assert "Select one with --map-index" in site.get_text(f"clear {RUN} fan", 2)


def test_clear_needs_no_readable_decision(site, monkeypatch):
    site.add_dag(GATED_LOAD).play_run(3, closed=["gate"])
    monkeypatch.setattr(xcoms, "load_value", lambda *_: 1 / 0)
    assert site.get_json(f"clear {RUN} load")["done"]


def test_clear_downstream_above_a_loop_restarts_it_at_the_first_iteration(site):
    dag = site.add_dag(LOOP)
    first_order = dag.play_run(3)
    result = site.get_json(f"clear {RUN} gate --downstream")
    assert {each["iteration"] for each in result["archived"]} == {2, 3}
    assert dag.run_until_idle(3, running=["g.load[1]"]) == ["gate", "g.load[1]"]
    dag.set_states(3, **{"g.load": "success"})
    assert dag.run_until_idle(3) == first_order[2:]


def test_clear_of_one_iteration_continues_the_loop(site):
    dag = site.add_dag(LOOP)
    dag.play_run(3, failing=["g.load[2]"])
    site.get_text(f"clear {RUN} g.load --iteration 2")
    assert [label for label in dag.run_until_idle(3) if "gate" not in label] == ["g.load[2]", "g.load[3]", "end"]


def test_requeue_names_the_user_and_refuses_a_finished_run(site):
    dag = site.add_dag("create_task('load')")
    dag.play_run(2)
    dag.create_run(3)
    assert "holds no slot" in site.get_refusal("requeue d scheduled__2")["message"]
    site.get_text(f"requeue {RUN}")
    assert "already queued" in site.get_text(f"requeue {RUN}")
    assert dag.get_run(3).state == "queued"
    assert site.execute_sql("select owner, run_id from log where event like '%requeue'") == [
        (getpass.getuser(), "scheduled__3")
    ]


@pytest.mark.parametrize(("body", "is_interleaved"), [(GATED_LOAD, False), (f"create_task('x'); {GATED_LOAD}", True)])
def test_requeue_previews_its_consequence(site, body, is_interleaved):
    dag = site.add_dag(body, max_active_runs=1)
    dag.play_run(2, failing=["load"])
    dag.play_run(3)
    dag.create_run(4, "queued")
    assert "this ends no wait" in site.get_text(f"requeue {RUN} --dry-run")
    site.get_text("clear d scheduled__2 load")
    preview = site.get_text(f"requeue {RUN} --dry-run")
    assert ("after run 'scheduled__2'" in preview, "interleave" in preview) == (True, is_interleaved)


def test_clear_names_no_wait_for_a_task_that_will_be_skipped(site):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(2, failing=["load"])
    dag.play_run(3, closed=["gate"])
    result = site.get_json(f"clear {RUN} load")
    assert "cannot start" not in result["message"]
    assert result["remedies"][0]["commands"] == [f"skipguard force {RUN} load"]


RESOURCE = """
    setup, work = create_task('setup'), create_task('work')
    teardown = create_task('teardown').as_teardown(setups=setup)
    setup >> create_gate('pick', BranchPythonOperator) >> [work, create_task('other')] >> teardown
"""


@pytest.mark.parametrize(
    ("command", "options"),
    [("clear", {"failing": ["work"], "branches": {"pick": "work"}}), ("force", {"branches": {"pick": "other"}})],
)
def test_reruns_the_setup_and_teardown_of_the_task(site, command, options):
    dag = site.add_dag(RESOURCE)
    assert "teardown" in dag.play_run(3, **options)
    assert get_task_ids(site.get_json(f"{command} {RUN} work --dry-run")["changed"]) == ["setup", "work", "teardown"]
    site.get_text(f"{command} {RUN} work")
    assert dag.run_until_idle(3) == ["setup", "work", "teardown"]


def test_clear_refuses_while_the_teardown_runs(site):
    site.add_dag(RESOURCE).play_run(3, failing=["work"], branches={"pick": "work"}, running=["teardown"])
    assert "the state of 'teardown' is running" in site.get_refusal(f"clear {RUN} work")["message"]


def test_remedy_says_that_it_forces_only_one_map_index(site):
    dag = site.add_dag([DYNAMIC_MAPPING, "source >> create_gate() >> late"])
    dag.play_run(3, closed=["gate"], lengths={"source": 3})
    explanation = site.get_json(f"why {RUN} late")
    assert explanation["remedies"][0]["purpose"] == "To run map index 0 of this task anyway"
    site.apply_remedy(explanation)
    assert dag.run_until_idle(3) == ["late[0]"]
