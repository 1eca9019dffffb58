"""`skipguard force`: exempt one task instance from the decisions that skip it, and clear it."""

import argparse

from policies.cli.history_client import add_action_arguments, run_action


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_action_arguments(parser)
    parser.add_argument("--downstream", action="store_true", help="force the skipped downstream tasks too")
    parser.add_argument("--allow-others", action="store_true", help="proceed even if waiting tasks would then run")


def run_command(arguments: argparse.Namespace) -> int:
    return run_action("force", arguments)
