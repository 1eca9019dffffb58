"""Keep an offline command's Airflow away from the user's database, directories and standard output."""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader

TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

_LIBRARY_PREFIXES = ("<", sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)


def isolate_airflow() -> None:
    """Call this before Airflow is imported. AIRFLOW_HOME stays, for its configuration, plugins and policies."""
    if "airflow" in sys.modules:
        return
    for number in TERMINATION_SIGNALS:
        # The default action skips the clean-up of child processes and of the temporary directory.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    directory = tempfile.mkdtemp(prefix="skipguard-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    os.environ.update(
        AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=f"sqlite:///{directory}/empty.db",
        AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC=f"sqlite+aiosqlite:///{directory}/empty.db",
        AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR",
        AIRFLOW__LOGGING__BASE_LOG_FOLDER=directory,
        AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY=directory,
        AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS="True",
        AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH="100",
    )
    _redirect_bytecode_cache(directory)


def _redirect_bytecode_cache(directory: str) -> None:
    """Keep the bytecode of the user's modules in `directory`, where the processes of all files share it.

    `sys.pycache_prefix` would also make each run compile Airflow again.
    """
    read_data, write_data = SourceFileLoader.get_data, SourceFileLoader.set_data

    def redirect_path(path: str) -> str:
        is_user_bytecode = "/__pycache__/" in path and not is_library_file(path)
        return os.path.join(directory, "bytecode", os.path.abspath(path).lstrip(os.sep)) if is_user_bytecode else path

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        return read_data(loader, redirect_path(os.fspath(path)))

    def set_data(loader: SourceFileLoader, path: str, data: bytes, *, _mode: int = 0o666) -> None:
        write_data(loader, redirect_path(path), data, _mode=_mode)

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign,assignment]
    SourceFileLoader.set_data = set_data  # type: ignore[method-assign,assignment]


@contextlib.contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Reserve standard output for the report. Airflow logs to it, and a site's settings and plugins may print."""
    sys.stdout.flush()
    original_stream, original_descriptor = sys.stdout, os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        original_stream.flush()
        os.dup2(original_descriptor, 1)
        os.close(original_descriptor)


@functools.cache
def is_library_file(file: str, bundle_root: str | None = None) -> bool:
    """Return whether `file` belongs to Python or an installed package. A bundle can itself be installed."""
    if bundle_root and file.startswith(bundle_root + os.sep):
        file = file.removeprefix(bundle_root)
    return file.startswith(_LIBRARY_PREFIXES) or "/site-packages/" in file or "/dist-packages/" in file
