# The newest releases beside pinned ones. If only a newest target fails, the release is at fault; if its
# pinned neighbour fails too, look at the node. Run it beside the miniatures of popular models:
# `farm scheduler jobs/nightly.yaml jobs/popular.yaml`.
name: nightly
schedule: {cron: "0 2 * * *", timezone: UTC}
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - canary:all
  - canary:zoo
known: shipped
paths: [prefill, decode, chunked, batched, generate, repeat, truncated]
targets:
  # Keep float32 targets: some bugs are smaller than 16-bit rounding.
  - name: transformers-pinned
    engine: transformers
    dtype: float32
    packages: [transformers==5.27.1]
  # A package with no version is resolved again every night.
  - name: transformers-newest
    engine: transformers
    dtype: float32
    packages: [transformers]

  # Each node compiles a new release of llama.cpp once, so it needs a C++ compiler.
  - name: llama-cpp-pinned
    engine: llama.cpp
    quant: f32
    models: &curated [HuggingFaceTB/SmolLM2-135M-Instruct, canary:all]
    packages: [llama-cpp-python==0.3.38]
  - name: llama-cpp-newest
    engine: llama.cpp
    quant: f32
    models: *curated
    packages: [llama-cpp-python]

  # These are skipped on a cluster with no GPU.
  - name: transformers-newest-cuda
    engine: transformers
    dtype: bfloat16
    device: cuda
    models: *curated
    packages: [transformers, accelerate]
    optional: true
  - name: vllm-pinned
    engine: vllm
    dtype: bfloat16
    device: cuda
    models: [HuggingFaceTB/SmolLM2-135M-Instruct]
    packages: [vllm==0.32.0]
    optional: true
  - name: vllm-newest
    engine: vllm
    dtype: bfloat16
    device: cuda
    models: [HuggingFaceTB/SmolLM2-135M-Instruct]
    packages: [vllm]
    optional: true
