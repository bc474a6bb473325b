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
THAWING = """
import gc
from farm_workers.collector import imports_kept_frozen

gc.freeze()
with imports_kept_frozen():
    gc.unfreeze()
    frozen, lists = gc.get_freeze_count(), [[] for _ in range(1000)]
    gc.freeze()
assert 0 < gc.get_freeze_count() <= frozen
gc.unfreeze()
assert gc.get_freeze_count() == 0
"""


def test_imports_are_set_aside_but_a_reused_workers_garbage_is_not():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_a_library_cannot_thaw_the_imports_or_freeze_its_own_garbage():
    subprocess.run([sys.executable, "-c", THAWING], check=True)
