"""Run the rules on a `DagSpec`, and follow the text of a fix as an author would."""

import ast
import re
from dataclasses import replace

from policies.config.overrides import get_scope
from policies.lint.engine import collect_findings
from policies.lint.registry import RULE_CRASH
from policies.model.simulation import simulate_run
from tests.support.dag_specs import EMPTY

_IDS = r"`[\w.]+`(?:(?:, | and )`[\w.]+`)*"


def list_findings(spec, rule=None):
    dag = spec.build_dag()
    findings = collect_findings(dag, get_scope(dag))
    assert RULE_CRASH not in {finding.rule for finding in findings}, findings
    return [finding for finding in findings if rule in (None, finding.rule)]


def list_task_ids(spec, rule):
    return [finding.task_id for finding in list_findings(spec, rule)]


def get_fixable_finding(spec, rule):
    """Return the rule's only finding, after asserting that its fix removes it and adds no other."""
    before = list_findings(spec)
    (finding,) = [each for each in before if each.rule == rule]
    remaining = {(each.rule, each.task_id) for each in before if each is not finding}
    assert {(each.rule, each.task_id) for each in list_findings(apply_fix(spec, finding.fix))} <= remaining
    return finding


def simulate_states(spec, scenario):
    return simulate_run(spec.build_graph(), scenario).states


def apply_fix(spec, fix):
    """Apply the first sentence of `fix`. The others describe side effects and alternatives."""
    for change in fix.split(". ")[0].split("; "):
        spec = _apply_change(spec, change)
    return spec


def _apply_change(spec, change):
    if match := re.match(r"put an EmptyOperator between `(\S+)` and `(\S+?)`", change, re.I):
        upstream_id, task_id = match.groups()
        new_id = f"{upstream_id}_to_{task_id}"
        spec = spec.update_task(new_id, [upstream_id], **EMPTY)
        spec = spec.update_task(task_id, spec.upstream_ids[task_id] - {upstream_id} | {new_id})
        return _replace_choice(spec, [upstream_id], task_id, new_id)
    if match := re.match(r"return `(\S+)` instead of `(\S+?)`", change, re.I):
        return _replace_choice(spec, spec.task_options, match[2], match[1])
    if match := re.match(r"Call `.as_teardown\(\)` on `(\S+?)`", change):
        return spec.update_task(match[1], is_teardown=True)
    if match := re.match(rf"Add an EmptyOperator as a new leaf after (?:each of )?({_IDS})", change):
        for task_id in _parse_ids(match[1]):
            spec = spec.update_task(f"{task_id}_leaf", [task_id], **EMPTY)
        return spec
    if match := re.match(rf'Add an Empty.*"(\w+)"` after both `(\S+)` and (?:each of )?({_IDS})', change):
        for task_id in _parse_ids(match[3]):
            spec = spec.update_task(f"{task_id}_end", [match[2], task_id], trigger_rule=match[1], **EMPTY)
        return spec
    assignments, targets = re.match(rf"set (.*?) on (the DAG|{_IDS})", change, re.I).groups()
    options = {name: ast.literal_eval(value) for name, value in re.findall(r"`(\w+)=(\S+?)`", assignments)}
    if targets == "the DAG":
        return replace(spec, dag_options=spec.dag_options | options)
    for task_id in _parse_ids(targets):
        spec = spec.update_task(task_id, **options)
    return spec


def _parse_ids(text):
    return re.findall(r"`(\S+?)`", text)


def _replace_choice(spec, branch_ids, old_id, new_id):
    for branch_id in branch_ids:
        if options := spec.task_options.get(branch_id, {}).get("returns"):
            spec = spec.update_task(
                branch_id, returns=[[new_id if each == old_id else each for each in ids] for ids in options]
            )
    return spec
