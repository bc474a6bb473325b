"""vLLM, through its offline `LLM` class.

No module here imports vllm at its top: `VllmEngine` first has to set the variables that keep it quiet.
"""

from farm_workers.engines.vllm.engine import VllmEngine

ENGINE = VllmEngine
