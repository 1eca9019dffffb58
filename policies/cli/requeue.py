"""`skipguard requeue`: set a running DAG run to queued, which frees its slot under `max_active_runs`."""

import argparse

from policies.cli.history_client import add_action_arguments, run_action


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_action_arguments(parser, has_task=False)


def run_command(arguments: argparse.Namespace) -> int:
    return run_action("requeue", arguments)
