# llama-cpp-python forces llama.cpp's common library on in CMake's cache, though it never installs it.
# A plain variable hides the cached one. The Makefile has CMake read this file.
set(LLAMA_BUILD_COMMON OFF)
