"""Adapt what the lint needs from Airflow."""


def build_policy_violation(message: str) -> Exception:
    from airflow.exceptions import AirflowClusterPolicyViolation

    return AirflowClusterPolicyViolation(message)


def is_trigger_rule(name: str) -> bool:
    from airflow.sdk import TriggerRule

    return name in TriggerRule
