# Read as llama.cpp starts its build. The binding asks for this large library, and never loads it.
set(LLAMA_BUILD_COMMON OFF)
