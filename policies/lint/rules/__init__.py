"""Register the built-in rules: each `Rule` subclass in a module of this package. Private modules are shared code."""

import importlib
import pkgutil

from policies.lint.rule import Rule, hookimpl


@hookimpl
def skipguard_get_rules() -> list[Rule]:
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
    return [
        value()
        for name in names
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, type) and issubclass(value, Rule) and value.__module__ == name
    ]
