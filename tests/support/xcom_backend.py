"""The XCom backend of a test cluster. For DAG ids that end in `_backend`, the database holds only a file path."""

import json
import os
import uuid
from pathlib import Path

from airflow.sdk.bases.xcom import BaseXCom

_PREFIX = "stored-in://"


class FileXCom(BaseXCom):
    @classmethod
    def store_value(cls, coordinate, key, value):
        if coordinate.dag_id.endswith("_backend"):
            path = Path(os.environ["AIRFLOW_HOME"], "control", uuid.uuid4().hex)
            path.write_text(json.dumps(value))
            value = f"{_PREFIX}{path}"
        return super().store_value(coordinate, key, value)

    @classmethod
    def load_value(cls, stored):
        value = super().load_value(stored)
        if isinstance(value, str) and value.startswith(_PREFIX):
            return json.loads(Path(value.removeprefix(_PREFIX)).read_text())
        return value
