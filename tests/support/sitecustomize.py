"""Start and stop the Python processes of `make test` sooner. The Makefile copies this file into the virtualenv.

The tests start Airflow over a hundred times, and garbage collection takes a quarter of each start and exit.
"""

import atexit
import gc
import os

if os.environ.get("SKIPGUARD_TEST_TUNES_GC"):
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
