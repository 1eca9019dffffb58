"""The secrets that no output may contain."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from policies.airflow_compat.dag_loading import masker

_VARIABLE_PREFIX = "AIRFLOW_VAR_"


def register_variables(variables: Mapping[str, str]) -> None:
    """Mask sensitive Variables, also where a DAG file reads the environment or decodes the JSON itself."""
    from_environment = [
        (name.removeprefix(_VARIABLE_PREFIX), value)
        for name, value in os.environ.items()
        if name.startswith(_VARIABLE_PREFIX)
    ]
    for key, value in (*variables.items(), *from_environment):
        masker.add_mask(value, key)
        with contextlib.suppress(ValueError):
            masker.add_mask(json.loads(value), key)


def register_secrets(secrets: Iterable[str]) -> None:
    """Mask each of `secrets`, also as an exception quotes it: through `repr`, as JSON, or in a URI."""
    for secret in secrets:
        masker.add_mask([secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, "", errors="replace")])
