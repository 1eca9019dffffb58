"""How a report names a file."""

import os


def format_path(file: str, root: str = ".") -> str:
    """Return `file` relative to `root` if it lies below it."""
    relative = os.path.relpath(file, root)
    return file if relative.partition(os.sep)[0] == os.pardir else relative


def format_repository_path(file: str) -> str:
    """Return `file` relative to the checkout, where GitHub's paths start whatever a step's working directory."""
    return format_path(file, os.environ.get("GITHUB_WORKSPACE") or ".")
