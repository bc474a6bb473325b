# Three engines on one model, each in float32, where a real difference has nowhere to hide.
# llama.cpp needs `pip install '.[llama]'`. vLLM's wheel needs a CUDA device, so without one it is skipped.
name: engines
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
prompts:
  - The lighthouse keeper wrote the same line in the log every night for forty years.
  - "for row in table:\n    print(row[0], sum(row[1:]))"
  - chat: [{role: system, content: Be brief.}, {role: user, content: Why is the sky blue?}]
paths: [prefill, decode, chunked, batched, repeat, truncated]
targets:
  - {name: transformers, engine: transformers, dtype: float32}
  # Type 0 is f32. llama.cpp's default cache is f16, whatever the weights are.
  - {name: llama.cpp, engine: llama.cpp, quant: f32, options: {type_k: 0, type_v: 0}}
  - {name: vllm, engine: vllm, dtype: float32, device: cuda, packages: [vllm], optional: true}
