"""Replies to the requests that a DAG file sends to the DAG processor, from a database with only Variables."""

import json
from collections.abc import Mapping

from airflow.sdk.exceptions import ErrorType
from airflow.sdk.execution_time import comms, task_runner
from airflow.secrets.local_filesystem import load_variables
from pydantic import BaseModel


def read_variables(file: str) -> dict[str, str]:
    """Return the values that `airflow variables import FILE` would store."""
    variables = {}
    for key, entry in load_variables(file).items():
        value = entry["value"] if isinstance(entry, dict) and "value" in entry else entry
        variables[key] = value if isinstance(value, str) else json.dumps(value, indent=2)
    return variables


def install_supervisor_stub(variables: Mapping[str, str]) -> None:
    task_runner.SUPERVISOR_COMMS = _SupervisorStub(dict(variables))  # type: ignore[assignment]


class _SupervisorStub:
    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables

    def send(self, msg: BaseModel) -> BaseModel | None:
        match msg:
            case comms.GetVariable(key=key) if key in self._variables:
                return comms.VariableResult(key=key, value=self._variables[key])
            case comms.GetVariable(key=key):
                return comms.ErrorResponse(error=ErrorType.VARIABLE_NOT_FOUND, detail={"key": key})
            case comms.GetVariableKeys(prefix=prefix, offset=offset, limit=limit):
                keys = sorted(key for key in self._variables if key.startswith(prefix or ""))
                return comms.VariableKeysResult(keys=keys[offset : offset + limit], total_entries=len(keys))
            case comms.PutVariable(key=key, value=str(value)):
                self._variables[key] = value
            case comms.DeleteVariable(key=key):
                self._variables.pop(key, None)
                return comms.OKResponse(ok=True)
            case comms.GetConnection(conn_id=conn_id):
                return comms.ErrorResponse(error=ErrorType.CONNECTION_NOT_FOUND, detail={"conn_id": conn_id})
            case comms.GetXCom(key=key):
                return comms.XComResult(key=key, value=None)
        return _EMPTY_REPLIES.get(type(msg))

    async def asend(self, msg: BaseModel) -> BaseModel | None:
        return self.send(msg)


_EMPTY_REPLIES: dict[type[BaseModel], BaseModel] = {
    comms.GetPreviousDagRun: comms.PreviousDagRunResult(),
    comms.GetPreviousTI: comms.PreviousTIResult(),
    comms.GetPrevSuccessfulDagRun: comms.PrevSuccessfulDagRunResult(),
    comms.GetTaskStates: comms.TaskStatesResult(task_states={}),
    comms.GetTICount: comms.TICount(count=0),
    comms.GetXComCount: comms.XComCountResponse(len=0),
    comms.GetXComSequenceItem: comms.ErrorResponse(error=ErrorType.XCOM_NOT_FOUND),
    comms.GetXComSequenceSlice: comms.XComSequenceSliceResult(root=[]),
}
