"""The imports that any model needs, and that transformers puts off until one is loaded."""

from importlib import import_module

from farm_workers.engines.transformers.hub_kernels import GATE

# transformers reads its switch for hub kernels during these imports.
with GATE.loading({}):
    import_module("transformers.modeling_utils")
    import_module("transformers.models.auto.modeling_auto")
