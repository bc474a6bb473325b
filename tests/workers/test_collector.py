import subprocess
import sys

SCRIPT = """
import gc, weakref
from farm_workers.collector import importing

class Cycle:
    def __init__(self):
        self.itself = self

with importing():
    import decimal
assert gc.isenabled() and gc.get_freeze_count()

garbage = weakref.ref(Cycle())
try:
    with importing():
        import decimal
        raise ImportError
except ImportError:
    pass
assert gc.isenabled()
gc.collect()
assert garbage() is None
"""


def test_imports_are_set_aside_but_a_reused_workers_garbage_is_not():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
