"""Find the DAG files below the given paths, and the bundle of each."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from policies.airflow_compat.dag_loading import discovery
from policies.loader import LoaderError
from policies.loader.project_layout import SUPPORT_DIRECTORIES, find_enclosing_dags_directory


class Bundle(NamedTuple):
    name: str
    #: The directory that goes on `sys.path`, and to which `relative_fileloc` is relative.
    root: Path


class Selection(NamedTuple):
    files: dict[Path, Bundle]
    #: Whether the paths were whole bundles, as opposed to single files or subdirectories.
    has_whole_bundles: bool


def find_dag_files(paths: Sequence[Path], dags_folder: Path | None, bundle_name: str | None) -> Selection:
    try:
        return _select_files(paths, dags_folder, bundle_name)
    except discovery.CONFIGURATION_EXCEPTIONS as error:
        raise LoaderError(f"Airflow's configuration is invalid: {error}") from None


def _select_files(paths: Sequence[Path], dags_folder: Path | None, bundle_name: str | None) -> Selection:
    configured = discovery.get_configured_bundles()
    if bundle_name and bundle_name not in configured:
        raise LoaderError(
            f"--bundle-name {bundle_name!r} is not in [dag_processor] dag_bundle_config_list, "
            f"which has: {', '.join(configured)}."
        )
    names_by_root = {root: name for name, root in configured.items() if root}
    default_name = next(iter(configured), "dags-folder")
    known_roots = [dags_folder] if dags_folder else [*names_by_root, discovery.get_dags_folder()]

    def get_bundle(root: Path) -> Bundle:
        return Bundle(bundle_name or names_by_root.get(root, default_name), root)

    list_files = functools.cache(_list_files)
    files: dict[Path, Bundle] = {}
    has_whole_bundles = True
    for path in paths:
        directory = path if path.is_dir() else path.parent
        root = _find_innermost(known_roots, directory) or find_enclosing_dags_directory(directory)
        has_whole_bundles &= path.is_dir() and root in (None, path)
        # The search starts at the root, whose `.airflowignore` also applies to its subdirectories.
        for file in list_files(get_bundle(root or path)) if path.is_dir() else [path]:
            if file.is_relative_to(path) and (root or file == path or not _is_support_file(file, path)):
                file_root = root or _find_innermost(known_roots, file) or _find_root_below(directory, file)
                files.setdefault(file, get_bundle(file_root))
    return Selection(dict(sorted(files.items())), has_whole_bundles)


def _find_innermost(roots: Iterable[Path], path: Path) -> Path | None:
    return max(filter(path.is_relative_to, roots), key=lambda root: len(root.parts), default=None)


def _find_root_below(directory: Path, file: Path) -> Path:
    """Return the outermost directory named `dags` between `directory` and `file`, or else `directory`."""
    parts = file.parent.relative_to(directory).parts
    return directory.joinpath(*parts[: parts.index("dags") + 1]) if "dags" in parts else directory


def _is_support_file(file: Path, project: Path) -> bool:
    return file.relative_to(project).parts[0] in SUPPORT_DIRECTORIES and (project / "dags").is_dir()


def _list_files(bundle: Bundle) -> set[Path]:
    try:
        return discovery.list_dag_files(bundle.root, bundle.name)
    except UnicodeDecodeError as error:  # It does not name the file.
        candidates = bundle.root.rglob(".airflowignore")
        file = next((file for file in candidates if file.is_file() and error.object in file.read_bytes()), None)
        raise LoaderError(f"cannot read {file or f'an .airflowignore below {bundle.root}'}: {error}") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise LoaderError(f"cannot list the DAG files in {bundle.root}: {error}") from None
