"""An Airflow plugin for `benchmarks.processor`. It appends each parse's CPU times to `$AIRFLOW_HOME/parses.jsonl`."""

import json
import os
import time

# A parse imports these unless the DAG processor has, which any DAG file that names them makes it do.
import airflow.providers.standard.operators.trigger_dagrun  # noqa: F401
from airflow.dag_processing import processor

import tests.support.dag_imports  # noqa: F401

_parse_file, _load_bag = processor._parse_file, processor.BundleDagBag
_row = {}


def load_and_record(**arguments):
    start = time.process_time()
    bag = _load_bag(**arguments)
    _row["load"] = time.process_time() - start
    return bag


def parse_and_record(request, log):
    result = _parse_file(request, log)
    # The clock of a forked process starts at zero.
    _row.update(file=request.file, parse=time.process_time(), errors=result.import_errors)
    with open(os.path.join(os.environ["AIRFLOW_HOME"], "parses.jsonl"), "a") as rows:
        print(json.dumps(_row), file=rows)
    return result


processor._parse_file, processor.BundleDagBag = parse_and_record, load_and_record
