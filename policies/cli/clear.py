"""`skipguard clear`: clear a task instance, or a task's failed instances, and those left `upstream_failed`."""

import argparse

from policies.cli.history_client import add_action_arguments, run_action


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_action_arguments(parser)
    parser.add_argument("--downstream", action="store_true", help="clear every finished downstream task too")


def run_command(arguments: argparse.Namespace) -> int:
    return run_action("clear", arguments)
