"""`skipguard plan`: show what the policy would change, before it is installed."""

import argparse
import functools
import sys

from policies.cli import UsageError, add_format_option, dag_files
from policies.loader.isolation import redirect_stdout_to_stderr
from policies.model.formatting import format_suggestion
from policies.plan import PlanError

_DIAGRAM_FORMATS = ("dot", "mermaid", "svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    dag_files.add_loading_options(parser)
    add_format_option(parser, *_DIAGRAM_FORMATS)
    parser.add_argument("--dag", metavar="ID", type=str.strip, help="show only this DAG, in full; diagrams need it")
    parser.add_argument(
        "--close",
        action="append",
        default=[],
        metavar="GATE[=TASK,...]",
        help="with --dag: show what is skipped if this short-circuit is false, or this branch chooses only these "
        "tasks or task groups; can be repeated",
    )


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.dag is None and (arguments.close or arguments.format in _DIAGRAM_FORMATS):
        raise UsageError(f"{'--close' if arguments.close else f'--format {arguments.format}'} needs --dag ID.")
    dag_files.prepare(arguments)
    with redirect_stdout_to_stderr():  # These import Airflow, which has only now been isolated.
        from policies.airflow_compat.dag_loading.masker import mask_secrets
        from policies.plan import report
        from policies.plan.changes import plan_dag

    loaded = dag_files.load_selected_dags(arguments, functools.partial(plan_dag, detailed_dag_id=arguments.dag))
    for error in loaded.errors:
        cause = error.message.partition("\n")[0]
        print(f"skipguard plan: {error.file} does not import, so its DAGs are left out: {cause}", file=sys.stderr)
    plans = loaded.results
    if arguments.dag is None:
        report.print_all_dags([plan.changes for plan in plans.values()], loaded.errors, arguments.format)
        return 1 if loaded.errors else 0
    if arguments.dag not in plans:
        raise UsageError(mask_secrets(f"no DAG `{arguments.dag}` was found.{format_suggestion(arguments.dag, plans)}"))
    try:
        report.print_one_dag(plans[arguments.dag], arguments.close, loaded.errors, arguments.format)
    except PlanError as error:
        raise UsageError(mask_secrets(str(error))) from None
    return 0
