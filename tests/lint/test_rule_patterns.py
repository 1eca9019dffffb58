"""Run the rules on DAG files as authors write them."""

import textwrap

import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import collect_findings
from tests.support.bags import load_dag_source

PRELUDE = """
import functools

def add_task(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)

def add_branch(function):
    return BranchPythonOperator(task_id="pick", python_callable=function)

def add_join(branch):
    branch >> [add_task("a"), add_task("b")] >> add_task("join")

def choose_one(flag=None):
    return "a" if flag else "b"

def add_b(function):
    @functools.wraps(function)
    def wrapper(params):
        return [function(params), "b"]
    return wrapper

class Chooser(BranchPythonOperator):
    def execute(self, context):
        return self.do_branch(context, ["a", "b"])

BOTH = ["a", "b"]
"""

PROVEN, UNPROVEN = {("never-runs", "join")}, {("join-after-branch", "join")}

CASES = {
    "literal_returns": ("add_join(add_branch(choose_one))", PROVEN),
    "taskflow": ("add_join(task.branch(choose_one)({}))", PROVEN),
    "partial": ("add_join(add_branch(functools.partial(choose_one, {})))", PROVEN),
    "true_or_false": (
        """add_join(BranchDayOfWeekOperator(
            task_id="pick", week_day="Monday", follow_task_ids_if_true="a", follow_task_ids_if_false=["b"]))""",
        PROVEN,
    ),
    "true_for_both": (
        """add_join(BranchDayOfWeekOperator(
            task_id="pick", week_day="Monday", follow_task_ids_if_true=BOTH, follow_task_ids_if_false="b"))""",
        set(),
    ),
    "a_list_of_both": ('add_join(add_branch(lambda params: ["a", "b"] if params else "a"))', set()),
    "a_constant_with_both": ('add_join(add_branch(lambda params: BOTH if params else "a"))', set()),
    "latest_only": ('add_join(LatestOnlyOperator(task_id="latest"))', set()),
    "computed": ('add_join(add_branch(lambda params: params["path"]))', UNPROVEN),
    "decorated": ("add_join(add_branch(add_b(choose_one)))", UNPROVEN),
    "subclass": ('add_join(Chooser(task_id="pick", python_callable=choose_one))', UNPROVEN),
    "mapped_branch": ("add_join(task.branch(choose_one).expand(flag=[0, 1]))", set()),
    "a_group_of_both": (
        """
        with TaskGroup("both") as both:
            add_task("a"), add_task("b")
        add_branch(lambda params: "both" if params else "c") >> [both, add_task("c")]
        both >> add_task("join")
        """,
        set(),
    ),
    "chained_groups": (
        """
        with TaskGroup("first") as first:
            add_branch(lambda params: params["path"]) >> [add_task("a"), add_task("b")]
        with TaskGroup("second") as second:
            add_task("start") >> add_task("end")
        first >> second
        """,
        {("join-after-branch", "second.start")},
    ),
    "branch_in_a_mapped_group": (
        """
        @task_group
        def each(item):
            add_join(add_branch(lambda params: "each.a" if params else "each.b"))
        each.expand(item=[1, 2])
        """,
        {("join-after-branch", "each.join")},
    ),
    "success_and_failure_mail": (
        'add_task("load") >> [add_task("ok"), add_task("bad", trigger_rule="one_failed")] >> add_task("join")',
        PROVEN,
    ),
    "a_group_as_one_path": (
        """
        with TaskGroup("left") as left:
            add_task("a")
        add_branch(lambda params: "left" if params else "b") >> [left, add_task("b")] >> add_task("join")
        """,
        PROVEN,
    ),
    "branch_in_a_loop": (
        """
        @task_group
        def each():
            add_join(add_branch(lambda params: "each.a" if params else "each.b"))
        each.loop(max_iterations=2) >> add_task("after")
        """,
        set(),
    ),
    "watcher": (
        """
        join = add_task("join", trigger_rule="none_failed_min_one_success")
        add_branch(choose_one) >> [add_task("a"), add_task("b")] >> join
        list(dag.tasks) >> add_task("watcher", trigger_rule="one_failed")
        """,
        set(),
    ),
    "teardown_after_paths": (
        """
        up = add_task("up")
        up >> add_branch(choose_one) >> [add_task("a"), add_task("b")] >> add_task("down").as_teardown(setups=up)
        """,
        set(),
    ),
    "mapped_rule_as_enum_or_text": (
        """
        rule = type(add_task("a").trigger_rule).ONE_DONE
        for name, each in (("enum", rule), ("text", "one_done"), ("typo", "all_don")):
            dag.get_task("a") >> BashOperator.partial(task_id=name, trigger_rule=each).expand(bash_command=["true"])
        """,
        {("unknown-trigger-rule", "typo")},
    ),
}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    dags = (
        f"with DAG({name!r}, schedule=None) as dag:\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        for name, (body, _) in CASES.items()
    )
    return load_dag_source(tmp_path_factory.mktemp("patterns"), PRELUDE + "".join(dags), plugins=())


@pytest.mark.parametrize("name", CASES)
def test_findings(bag, name):
    assert not bag.import_errors
    findings = collect_findings(bag.dags[name], get_scope(bag.dags[name]))
    assert {(finding.rule, finding.task_id) for finding in findings} == CASES[name][1]
