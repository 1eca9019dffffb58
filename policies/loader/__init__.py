"""Load DAG files as the DAG processor does, with no database, for `check` and `plan`."""


class LoaderError(Exception):
    """The options, or the site's configuration, allow no file to be loaded."""
