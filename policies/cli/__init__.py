"""The `skipguard` command.

Each command is a module here with `add_arguments(parser)` and `run_command(arguments) -> exit status`. Importing one
imports no Airflow module, so `--help` is quick and a command can prepare the environment first.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from policies.config.settings import ConfigurationError
from policies.model.version import __version__

COMMANDS = {
    "check": "lint DAG files or directories, with no database and no running Airflow",
    "rules": "list the lint rules, or explain one",
    "plan": "show what the policy would change in DAG files or folders",
    "why": "explain why a task is waiting or was skipped, or list what is blocked, by root cause",
    "force": "let one task instance run although a gate skipped it",
    "clear": "clear a task instance, or a task's failed instances, and the tasks left upstream_failed",
    "requeue": "set a running DAG run to queued, so that an earlier one can have its slot",
    "audit": "find tasks in the run history that ran out of order or against a gate, or would begin to wait",
    "doctor": "check that the policy is installed, active and free of conflicts",
}


class UsageError(Exception):
    """The arguments are invalid. The command prints the message and exits with 2."""


def add_format_option(parser: argparse._ActionsContainer, *extra_formats: str) -> None:
    parser.add_argument("--format", type=str.lower, choices=("text", "json", *extra_formats), default="text")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        # Importing Airflow creates many objects and little garbage, and Python collects them all again when it exits.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    parser = argparse.ArgumentParser(prog="skipguard", description="Keep Airflow's skips and run order correct.")
    parser.add_argument("--version", action="version", version=f"skipguard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run_command)
    if not argv:
        parser.exit(2, parser.format_help())
    arguments = parser.parse_args(argv)
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`. Python flushes stdout once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UsageError, ConfigurationError) as error:
        print(f"skipguard {arguments.command}: {error}", file=sys.stderr)
        return 2
