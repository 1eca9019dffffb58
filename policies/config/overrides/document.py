"""Parse the YAML of the overrides file into entries and problems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml
from pydantic import ValidationError
from yaml.constructor import ConstructorError, SafeConstructor

from policies.config.overrides.entry import Entry
from policies.config.overrides.schema import (
    BaselineEntry,
    OverrideEntry,
    Selectors,
    format_unknown_key,
    format_validation_error,
)
from policies.config.problems import ConfigurationProblem

FORMAT_VERSION = 1

_MERGE_TAG = "tag:yaml.org,2002:merge"
_NULL_SPELLINGS = ("", "null", "~")
_SECTION_MODELS = {"overrides": OverrideEntry, "baseline": BaselineEntry}


class Document(NamedTuple):
    overrides: list[Entry]
    baseline: list[Entry]
    #: The problems outside the entries.
    problems: list[ConfigurationProblem]


class _Loader(yaml.CBaseLoader):
    """Resolves only the merge key, so that `off` and a DAG named `1.10` stay text."""


_Loader.add_implicit_resolver(_MERGE_TAG, re.compile("<<$"), ["<"])


class _Constructor(SafeConstructor):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Normalize the keys, refuse a repeated key, and apply merge keys."""
        names = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConstructorError(problem="a key must be text", problem_mark=key.start_mark)
            key.value = key.value.strip().lower()
            if key.value in names and key.tag != _MERGE_TAG:
                raise ConstructorError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            names.add(key.value)
        if "<<" in names:
            super().flatten_mapping(node)
            # An anchored node is flattened again for each alias, and must not repeat a key then.
            node.value = list({key.value: (key, value) for key, value in node.value}.values())


def compose_root(text: str) -> yaml.MappingNode | None:
    """Return the top-level mapping, or None for an empty document. Raise YAMLError for anything else."""
    root: yaml.Node | None = yaml.compose(text, _Loader)
    if root is None or is_null(root):
        return None
    if not isinstance(root, yaml.MappingNode):
        raise ConstructorError(problem="the file must consist of `key: value` lines", problem_mark=root.start_mark)
    _Constructor().flatten_mapping(root)
    return root


def is_null(node: yaml.Node) -> bool:
    return node.value in _NULL_SPELLINGS


def parse_document(path: str, text: str) -> Document:
    """Parse `text`, the content of `path`. A syntax error or an unknown version yields no entries."""
    try:
        root = compose_root(text)
    except yaml.YAMLError as error:
        return Document([], [], [_convert_yaml_error(path, error)])
    sections: dict[str, list[Entry]] = {name: [] for name in _SECTION_MODELS}
    problems = []
    for key, node in root.value if root else ():
        if key.value == "version":
            version = node.value.strip() if isinstance(node, yaml.ScalarNode) else "not a number"
            if version not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
                message = (
                    f"`version` is {version!r}, and this release reads version {FORMAT_VERSION}. "
                    "If a newer release of skipguard wrote the file, upgrade."
                )
                return Document([], [], [ConfigurationProblem(message, path, _get_line(key))])
        elif key.value not in sections:
            message = format_unknown_key(key.value, ["version", *sections])
            problems.append(ConfigurationProblem(message, path, _get_line(key)))
        elif isinstance(node, yaml.SequenceNode):
            sections[key.value] = [_parse_entry(path, item, _SECTION_MODELS[key.value]) for item in node.value]
        elif not is_null(node):
            message = f"`{key.value}` must be a list, with `- ` before each entry."
            problems.append(ConfigurationProblem(message, path, _get_line(key)))
    return Document(sections["overrides"], sections["baseline"], problems)


def _parse_entry(path: str, node: yaml.Node, model: type[BaselineEntry]) -> Entry:
    line = _get_line(node)
    try:
        fields = _Constructor().construct_document(node)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML raises the built-in errors for a value that contradicts its explicit tag, such as `!!int x`.
        return Entry(line, problems=(_convert_yaml_error(path, error, line),))
    try:
        return model.model_validate(fields).to_entry(line)
    except ValidationError as error:
        problems = tuple(dict.fromkeys(_convert_validation_error(path, error, node, model)))
    try:
        selectors = Selectors.model_validate(fields)
    except ValidationError:
        selectors = Selectors()
    return Entry(line, selectors.dag, selectors.task, selectors.file, problems=problems)


def _convert_validation_error(
    path: str, error: ValidationError, node: yaml.Node, model: type[BaselineEntry]
) -> Iterator[ConfigurationProblem]:
    key_nodes = {(key.value,): key for key, _ in node.value} if isinstance(node, yaml.MappingNode) else {}
    # pydantic also calls a list too short when its items are invalid, so only a key's first error is kept.
    for location, details in {each["loc"][:1]: each for each in reversed(error.errors())}.items():
        line = _get_line(key_nodes.get(location, node))
        yield ConfigurationProblem(format_validation_error(details, model), path, line)


def _convert_yaml_error(path: str, error: Exception, line: int | None = None) -> ConfigurationProblem:
    if not isinstance(error, yaml.MarkedYAMLError):
        return ConfigurationProblem(f"invalid YAML: {' '.join(str(error).split())}.", path, line)
    description = ", ".join(filter(None, (error.context, error.problem)))
    hint = " Quote a glob that starts with `*`." if "alias" in description else ""
    line = error.problem_mark.line + 1 if error.problem_mark else line
    return ConfigurationProblem(f"invalid YAML: {description}.{hint}", path, line)


def _get_line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
