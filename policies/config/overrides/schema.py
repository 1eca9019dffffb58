"""Validate one entry of the overrides file."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import ErrorDetails

from policies.config.overrides.entry import Entry, compile_file_glob
from policies.config.settings import LINT_MODES, RUNTIME_MODES, LintMode, parse_choice
from policies.model.findings import Level
from policies.model.formatting import format_suggestion
from policies.model.runtime_modes import RuntimeMode
from policies.model.stored_formats import REMOVED_OPTIONS, REMOVED_RULES

_MESSAGES_BY_ERROR_TYPE = {
    "string_too_short": "is empty.",
    "too_short": "is empty.",
    "string_type": "must be text.",
    "dict_type": "must consist of `key: value` lines.",
    "model_type": "must consist of `key: value` lines.",
}


def _parse_choice[T](choices: Mapping[str, T], value: object) -> T:
    return parse_choice(str(value) if isinstance(value, str) else f"a {type(value).__name__}", choices)


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _validate_file_glob(glob: str) -> str:
    try:
        compile_file_glob(glob)
    except re.PatternError as error:
        raise ValueError(f"has the invalid glob {glob!r}: {error.msg}.") from None
    return glob


type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
type _OneOrMore[T] = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_wrap_in_list)]
type _Level = Annotated[Level, BeforeValidator(partial(_parse_choice, {level.value: level for level in Level}))]


class Selectors(BaseModel):
    dag: _OneOrMore[_Text] = ()
    task: _OneOrMore[_Text] = ()
    file: _OneOrMore[Annotated[_Text, AfterValidator(_validate_file_glob)]] = ()


class BaselineEntry(Selectors, extra="forbid"):
    ignore: _OneOrMore[Annotated[_Text, AfterValidator(str.lower)]] = ()
    reason: str = ""

    @model_validator(mode="after")
    def _validate_actions(self) -> Self:
        if self.model_fields_set <= _NON_ACTION_KEYS:
            actions = (key for key in list_keys(type(self)) if key not in _NON_ACTION_KEYS)
            raise ValueError(f"does nothing. Give it one of: {', '.join(actions)}.")
        if self.ignore and not self.reason.strip():
            raise ValueError("has `ignore`, which needs a `reason`.")
        return self

    def to_entry(self, line: int) -> Entry:
        ignore = tuple(name for name in self.ignore if name not in REMOVED_RULES)
        removed_names = tuple(name for name in self.ignore if name in REMOVED_RULES)
        return Entry(line, self.dag, self.task, self.file, ignore=ignore, removed_names=removed_names)


class OverrideEntry(BaselineEntry):
    lint: Annotated[LintMode | None, BeforeValidator(partial(_parse_choice, LINT_MODES))] = None
    runtime: Annotated[RuntimeMode | None, BeforeValidator(partial(_parse_choice, RUNTIME_MODES))] = None
    rules: dict[str, _Level] = Field(default_factory=dict)
    #: Accepted only because it is in `REMOVED_OPTIONS`.
    order: object = None

    def to_entry(self, line: int) -> Entry:
        entry = super().to_entry(line)
        removed_names = (self.model_fields_set & REMOVED_OPTIONS) | (self.rules.keys() & REMOVED_RULES)
        return entry._replace(
            lint=self.lint,
            runtime=self.runtime,
            levels=tuple(item for item in self.rules.items() if item[0] not in REMOVED_RULES),
            removed_names=tuple(sorted(removed_names.union(entry.removed_names))),
        )


_NON_ACTION_KEYS = {*Selectors.model_fields, "reason"}


def list_keys(model: type[BaseModel]) -> list[str]:
    return [key for key in model.model_fields if key not in REMOVED_OPTIONS]


def format_unknown_key(key: str, known_keys: list[str]) -> str:
    return f"unknown key `{key}`.{format_suggestion(key, known_keys)} Keys: {', '.join(known_keys)}."


def format_validation_error(error: ErrorDetails, model: type[BaseModel]) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str)]
    if error["type"] == "extra_forbidden":
        return format_unknown_key(keys[0], list_keys(model))
    if error["type"] == "value_error":
        predicate = str(error["ctx"]["error"])
    else:
        predicate = _MESSAGES_BY_ERROR_TYPE.get(error["type"], f"is invalid: {error['msg']}.")
    return f"`{keys[-1]}` {predicate}" if keys else f"this entry {predicate}"
