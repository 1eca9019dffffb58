"""The lines of DAGs and tasks in Airflow's YAML format, where no Python frame constructs them."""

import contextlib
import functools

import yaml

from policies.reader.source_locations import read_source


def find_yaml_line(file: str, dag_id: str, task_id: str | None) -> int | None:
    lines = _index_lines(file)
    return lines.get((dag_id, task_id)) or lines.get((dag_id, None))


@functools.lru_cache(maxsize=1)
def _index_lines(file: str) -> dict[tuple[str, str | None], int]:
    lines: dict[tuple[str, str | None], int] = {}
    with contextlib.suppress(yaml.YAMLError):  # A site's own importer can have any format.
        for document in yaml.compose_all(read_source(file), yaml.SafeLoader):
            if isinstance(dag_id := _get_child(document, "dag_id"), yaml.ScalarNode):
                lines[dag_id.value, None] = dag_id.start_mark.line + 1
                tasks = _get_child(document, "tasks")
                for task in tasks.value if isinstance(tasks, yaml.SequenceNode) else ():
                    if isinstance(task_id := _get_child(task, "id"), yaml.ScalarNode):
                        lines[dag_id.value, task_id.value] = task_id.start_mark.line + 1
    return lines


def _get_child(node: yaml.Node, key: str) -> yaml.Node | None:
    items = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in items if name.value == key), None)
