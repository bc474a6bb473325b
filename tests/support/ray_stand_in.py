"""Takes Ray's place in this process, for tests that are not about Ray, nodes or signals.

Only the `ray` package is replaced. The farm's own cluster, dispatcher and tasks run as they are, and engines
are real processes. There is one node, which does one task at a time when the farm asks for its result.
Nothing here can start a real Ray: a call that the stand-in lacks is an AttributeError.
"""

import inspect
import itertools
import pickle
import sys
from contextlib import nullcontext
from types import SimpleNamespace

# Imported early: pytester forgets what a test imports, and a second copy would go unpatched.
from farm.fleet import cluster

NODE = {
    "NodeID": "1" * 56,
    "NodeName": "head",
    "Alive": True,
    "Resources": {"CPU": 2, "memory": 8 << 30},
    "Labels": {"ray.io/node-id": "1" * 56},
}
_OTHER_ERRORS = ("GetTimeoutError", "NodeDiedError", "TaskUnschedulableError", "WorkerCrashedError")
_submissions = itertools.count()


class RayError(Exception):
    def __init__(self, cause):
        self.cause = cause


def _sent(value):
    """A copy, as if it had gone to another process."""
    return pickle.loads(pickle.dumps(value))


class _Task:
    def __init__(self, work):
        self.order, self._work = next(_submissions), work

    def result(self):
        try:
            return _sent(self._work())
        except Exception as error:
            raise RayError(_sent(error)) from error

    def cancel(self):
        pass


class _Stream(_Task):
    """The task of a generator function. As in Ray, it hands out a task for each value, or for its failure."""

    def __init__(self, values):
        super().__init__(None)
        self._values = values

    def __next__(self):
        try:
            value = next(self._values)
        except StopIteration:
            raise
        except Exception as error:
            return _Task(lambda error=error: _raise(error))
        return _Task(lambda: value)

    def cancel(self):
        self._values.close()


def _raise(error):
    raise error


class _Remote:
    def __init__(self, function):
        self._function = _sent(function)

    def options(self, **_):
        return self

    def remote(self, *arguments):
        arguments = _sent(arguments)
        if inspect.isgeneratorfunction(self._function):
            return _Stream(self._function(*arguments))
        return _Task(lambda: self._function(*arguments))


def _wait(tasks, num_returns=1, timeout=None):
    oldest_first = sorted(tasks, key=lambda task: task.order)
    return oldest_first[:num_returns], oldest_first[num_returns:]


def replace_ray(patch):
    """Until `patch`, a MonkeyPatch, is undone."""
    exceptions = {"RayError": RayError} | {name: type(name, (RayError,), {}) for name in _OTHER_ERRORS}
    modules = {
        "ray": {
            "nodes": lambda: [NODE],
            "remote": _Remote,
            "wait": _wait,
            "get": lambda task, timeout=None: task.result(),
            "cancel": lambda task, force=False: task.cancel(),
            "exceptions": SimpleNamespace(**exceptions),
        },
        "ray.autoscaler.v2.utils": {"is_autoscaler_v2": lambda: False},
        "ray.util.scheduling_strategies": {"NodeAffinitySchedulingStrategy": lambda node_id, soft: None},
        "ray.experimental.internal_kv": {
            "_internal_kv_get": lambda key, namespace: None,
            "_internal_kv_put": lambda key, value, namespace: None,
        },
    }
    for name, members in modules.items():
        patch.setitem(sys.modules, name, SimpleNamespace(**members))
    patch.setattr(cluster, "ray_session", nullcontext)
    patch.setenv("RAY_ADDRESS", "stand-in")
