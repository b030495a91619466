"""For every Python process of the tests: `savings.py` puts this folder on PYTHONPATH."""

import atexit
import gc
import os

# As the command line does. Dagster's and Ray's processes otherwise spend a third of their start collecting.
gc.set_threshold(50_000, 20, 100)
atexit.register(gc.freeze)
# No test cuts the power, and the kernel keeps what a killed process has written.
os.fsync = lambda descriptor: None
