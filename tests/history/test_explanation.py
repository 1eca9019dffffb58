"""`skipguard why DAG RUN TASK`."""

import pytest

from tests.history.harness import DYNAMIC_MAPPING, GATED_LOAD


def get_chain(explanation):
    return [(each["run_id"], each["task_id"], each["map_index"], each["state"]) for each in explanation["chain"]]


def test_finds_the_failure_behind_a_skip_and_its_remedy_ends_the_wait(site):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(2, failing=["load"])
    dag.play_run(3, closed=["gate"])
    dag.play_run(4)
    dag.play_run(5)
    before = site.dump_database()
    explanation = site.get_json("why d scheduled__5 load")
    assert explanation["cause"] == "waiting-for-past"
    assert get_chain(explanation) == [("scheduled__4", "load", -1, None), ("scheduled__2", "load", -1, "failed")]
    assert [explanation["dependencies"][0]["reason"]] == dag.get_reasons(5, "load")
    assert [(each["state"], each["is_blocking"], each["is_current"]) for each in explanation["recent_runs"]] == [
        ("failed", True, False),
        ("skipped", False, False),
        (None, False, False),
        (None, False, True),
    ]
    assert "d    scheduled__2  load  failed  <- root cause" in site.get_text("why d scheduled__5 load")
    assert site.dump_database() == before
    site.apply_remedy(explanation)
    assert [dag.run_until_idle(hour) for hour in (2, 4, 5)] == [["load"]] * 3


def test_shortens_a_long_chain_and_shows_an_old_blocking_run(site):
    dag = site.add_dag("create_task('load', depends_on_past=True)")
    dag.create_run(0, tasks={"load": "running"})
    for hour in range(1, 21):
        dag.create_run(hour)
    text = site.get_text("why d scheduled__20 load")
    assert "... 10 more" in text
    assert "run 'scheduled__0' of DAG 'd' is running. Wait for it to finish." in text
    recent_runs = site.get_json("why d scheduled__20 load")["recent_runs"]
    assert (len(recent_runs), recent_runs[0]["run_id"], recent_runs[0]["is_blocking"]) == (15, "scheduled__0", True)


@pytest.mark.parametrize(("runtime", "cause"), [("on", "waiting-for-past"), ("guard", "waiting-for-scheduler")])
def test_follows_the_runtime_mode(site, runtime, cause):
    dag = site.add_dag(GATED_LOAD, default_args={"skipguard_runtime": {"dag": runtime, "tasks": {}}})
    dag.play_run(2, failing=["load"])
    dag.play_run(3, closed=["gate"])
    dag.create_run(4, tasks={"gate": "success"})
    assert site.get_json("why d scheduled__4 load")["cause"] == cause


@pytest.mark.parametrize(("runtime", "blocker_state"), [("on", None), ("off", "removed")])
def test_a_removed_previous_instance_blocks_only_on_stock_airflow(site, runtime, blocker_state):
    dag = site.add_dag(GATED_LOAD, default_args={"skipguard_runtime": {"dag": runtime, "tasks": {}}})
    dag.create_run(2, "success", tasks={"gate": "success", "load": "removed"})
    dag.create_run(3, tasks={"gate": "success"})
    assert (site.get_json("why d scheduled__3 load")["blocker"] or {}).get("state") == blocker_state
    assert dag.run_until_idle(3) == ([] if blocker_state else ["load"])


@pytest.mark.parametrize(("is_ignored", "state"), [(True, None), (False, "missing")])
def test_previous_run_lacks_the_task(site, is_ignored, state):
    dag = site.add_dag(f"create_task('load', depends_on_past=True, ignore_first_depends_on_past={is_ignored})")
    dag.create_run(2, "success")
    site.execute_sql("delete from task_instance")
    dag.create_run(3)
    assert (site.get_json("why d scheduled__3 load")["blocker"] or {}).get("state") == state
    assert [each["kind"] for each in site.get_json("why")["root_causes"]] == (
        [] if is_ignored else ["missing-instance"]
    )


def test_wait_for_downstream_names_the_failed_map_index(site):
    dag = site.add_dag("create_task('load', wait_for_downstream=True) >> create_mapped_task('publish')")
    dag.play_run(2, failing=["publish[1]"])
    dag.play_run(3)
    assert "wait_for_downstream" in site.get_text("why d scheduled__3 load")
    explanation = site.get_json("why d scheduled__3 publish")
    assert explanation["cause"] == "waiting-for-parents"
    assert get_chain(explanation) == [("scheduled__3", "load", -1, None), ("scheduled__2", "publish", 1, "failed")]
    assert explanation["remedies"][0]["commands"] == ["skipguard clear d scheduled__2 publish --map-index 1"]
    assert "one of 2 instances (2 waiting)" in explanation["notes"][-1]


def test_mentions_the_past_while_upstream_tasks_still_run(site):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(2, failing=["load"])
    dag.play_run(3, running=["gate"])
    explanation = site.get_json("why d scheduled__3 load")
    assert explanation["cause"] == "waiting-for-parents"
    assert "`load` is `failed` in run `scheduled__2`" in explanation["notes"][-1]


def test_finds_a_failure_that_the_scheduler_has_not_propagated(site):
    site.add_dag("create_task('a') >> create_task('b') >> create_task('c')").create_run(2, tasks={"a": "failed"})
    chain = get_chain(site.get_json("why d scheduled__2 c"))
    assert chain == [("scheduled__2", "b", -1, None), ("scheduled__2", "a", -1, "failed")]


def test_does_not_write_the_skip_that_airflow_would_assign(site):
    dag = site.add_dag(GATED_LOAD, default_args={"skipguard_runtime": {"dag": "off", "tasks": {}}})
    dag.play_run(3, closed=["gate"])
    dag.clear_tasks(3, "load")
    before = site.dump_database()
    assert "It will be skipped, because gate 'gate' skips it." in site.get_text("why d scheduled__3 load")
    assert site.dump_database() == before


def test_waits_for_a_cleared_gate(site):
    dag = site.add_dag("create_gate() >> create_task('mid') >> create_task('end', trigger_rule='none_failed')")
    dag.play_run(3, closed=["gate"])
    dag.clear_tasks(3, "gate", "end")
    assert dag.run_until_idle(3, running=["gate"]) == ["gate"]
    explanation = site.get_json("why d scheduled__3 end")
    assert (explanation["cause"], explanation["blocker"]["task_id"]) == ("waiting-for-gate", "gate")


def test_a_teardown_waits_for_the_tasks_after_its_setup(site):
    dag = site.add_dag("""
        setup, join = create_task('setup'), create_task('join', trigger_rule='one_success')
        setup >> [create_task('fast'), create_task('slow')] >> join >> create_task('teardown').as_teardown(setups=setup)
    """)
    assert "teardown" not in dag.play_run(2, running=["slow"])
    assert get_chain(site.get_json("why d scheduled__2 teardown")) == [("scheduled__2", "slow", -1, "running")]


@pytest.mark.parametrize(
    "rule", ["all_success", "none_failed", "all_done", "one_success", "none_skipped", "all_failed"]
)
def test_agrees_with_the_scheduler_on_a_removed_upstream_instance(site, rule):
    dag = site.add_dag(f"create_mapped_task('fan') >> create_task('end', trigger_rule={rule!r}, depends_on_past=True)")
    dag.create_run(2, tasks={"fan": "success"})
    site.execute_sql("update task_instance set state = 'removed' where region_index = 1")
    explanation = site.get_json("why d scheduled__2 end")
    predicted = (
        "skipped" if "will be skipped" in explanation["message"] else None if explanation["chain"] else "scheduled"
    )
    dag.run_pass()
    assert dag.get_state(2, "end") == predicted


def test_one_skipped_index_of_a_mapped_input_does_not_skip_its_consumer(site):
    dag = site.add_dag("""
        fan = create_mapped_task('fan')
        late = PythonOperator.partial(task_id='late', python_callable=print, trigger_rule='none_failed')
        late.expand(op_args=fan.output)
    """)
    dag.create_run(2, tasks={"fan": "success"})
    site.execute_sql("update task_instance set state = 'skipped' where region_index = 1")
    assert site.get_json("why d scheduled__2 late")["message"] == "It waits for no other task, and its run is running."


@pytest.mark.parametrize(
    ("options", "states", "cause", "gates"),
    [
        ({"closed": ["gate"]}, {}, "skipped-by-gate", ["gate"]),
        ({"branches": {"gate": "other"}}, {}, "skipped-by-rule", ["gate"]),
        ({}, {"mid": "skipped", "end": "skipped"}, "skipped-by-rule", []),
        ({}, {"end": "skipped"}, "skipped-on-worker", []),
        ({"running": ["mid"]}, {"end": "skipped"}, "skipped-otherwise", []),
        ({"failing": ["mid"]}, {}, "upstream-failed", []),
        ({"failing": ["end"]}, {}, "failed", []),
        ({}, {}, "not-waiting", []),
    ],
)
def test_classifies_the_cause(site, options, states, cause, gates):
    dag = site.add_dag("create_gate() >> [mid := create_task('mid'), create_task('other')]; mid >> create_task('end')")
    dag.play_run(3, **options)
    dag.set_states(3, **states)
    explanation = site.get_json("why d scheduled__3 end")
    assert (explanation["cause"], explanation["gates"]) == (cause, gates)


def test_recognizes_an_empty_expansion(site):
    site.add_dag(DYNAMIC_MAPPING).play_run(3, lengths={"source": 0})
    assert site.get_json("why d scheduled__3 late")["cause"] == "empty-expansion"
    assert "empty list" in site.get_refusal("force d scheduled__3 late")["message"]


def test_a_gate_in_a_mapped_group_decides_for_its_own_index(site):
    dag = site.add_dag(f"task_group(group_id='g')(lambda x: {GATED_LOAD} and None).expand(x=[0, 1])")
    dag.play_run(2, failing=["g.load[1]"])
    dag.play_run(3, closed=["g.gate[1]"])
    assert site.get_json("why d scheduled__3 g.load --map-index 0")["cause"] == "waiting-for-past"
    assert site.get_json("why d scheduled__3 g.load --map-index 1")["gates"] == ["g.gate[1]"]


def test_tells_loop_iterations_from_map_indexes(site):
    dag = site.add_dag(f"task_group(group_id='g')(lambda: {GATED_LOAD} and None).loop(max_iterations=3)")
    dag.play_run(2, failing=["g.load[2]"])
    dag.play_run(3)
    explanation = site.get_json("why d scheduled__3 g.load")
    assert (explanation["blocker"]["map_index"], explanation["blocker"]["iteration"]) == (-1, 2)
    assert explanation["remedies"][0]["commands"] == ["skipguard clear d scheduled__2 g.load --iteration 2"]
    assert site.get_json("why d scheduled__2 g.load --iteration 1")["state"] == "success"
    assert "has no iteration 3. It has 1, 2." in site.get_text("why d scheduled__2 g.load --iteration 3", 2)


def test_applies_the_authors_rule_to_a_version_that_release_0_1_relaxed(site):
    note = "skipguard applies the author's trigger rule, `all_success`, so that skips wait for the past."
    dag = site.add_dag(f"""
        load = create_task('load', depends_on_past=True, trigger_rule='none_failed', doc_md={note!r})
        create_gate() >> create_task('mid') >> load
    """)
    dag.create_run(3, tasks={"gate": "success", "mid": "skipped"})
    dag.push_xcom(3, "gate", "skipguard_decision", {"version": 1, "skipped": ["mid"], "forced": {}})
    expected = "its trigger rule is 'all_success' and 'mid' is skipped; the skip starts at gate 'gate'."
    assert expected in site.get_text("why d scheduled__3 load")


def test_reports_an_unreadable_decision(site):
    dag = site.add_dag(GATED_LOAD)
    dag.play_run(3, closed=["gate"])
    dag.push_xcom(3, "gate", "skipguard_decision", "junk")
    assert "Cannot read the decision of gate 'gate' in run 'scheduled__3'" in site.get_text(
        "why d scheduled__3 load", 2
    )


def test_reports_a_paused_dag(site):
    site.add_dag(GATED_LOAD).create_run(2)
    site.execute_sql("update dag set is_paused = 1")
    assert "DAG 'd' is paused." in site.get_text("why d scheduled__2 load")


def test_printed_commands_quote_unusual_ids(site):
    site.add_dag("create_gate() >> create_task('-x')").play_run(3, closed=["gate"])
    for table in ("dag_run", "task_instance"):
        site.execute_sql(f"update {table} set run_id = 'it''s $HOME'")
    text = site.get_text("""why -- d "it's $HOME" -x""")
    command = next(line.strip() for line in text.splitlines() if "skipguard force" in line)
    assert site.get_text(command).startswith("Forced '-x'")


def test_rejects_invalid_arguments(site):
    site.add_dag(GATED_LOAD, "orders").create_run(2)
    before = site.dump_database()
    for command, error in [
        ("why order scheduled__2 load", "no DAG 'order'. Did you mean `orders`?"),
        ("why order", "no DAG 'order'."),
        ("why orders scheduled__22 load", "no run 'scheduled__22' of DAG 'orders'. Did you mean `scheduled__2`?"),
        ("force orders scheduled__2 laod", "Did you mean `load`?"),
        ("audit --dag order", "Did you mean `orders`?"),
        ("why orders scheduled__2 load --map-index 0", "not mapped"),
        ("why orders scheduled__2 load --iteration 1", "not in a task-group loop"),
        ("why orders scheduled__2 load --older-than 1h", "omit TASK"),
        ("why orders --map-index 1", "need DAG, RUN and TASK"),
        ("force orders scheduled__2 load --reason " + "x" * 501, "limit is 500"),
    ]:
        assert error in site.get_text(command, 2)
    assert site.dump_database() == before
