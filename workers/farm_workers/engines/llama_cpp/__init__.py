"""llama.cpp, through llama-cpp-python."""

from farm_workers.engines.llama_cpp.engine import LlamaCppEngine

ENGINE = LlamaCppEngine
