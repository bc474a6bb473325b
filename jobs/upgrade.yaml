# Can I upgrade? Run it with `farm submit jobs/upgrade.yaml --gate`, after putting in your own models and versions.
name: upgrade
models: [HuggingFaceTB/SmolLM2-135M-Instruct, canary:gemma, canary:gemma2-softcap, canary:mamba]
prompts:
  - The capital of France is
  - "def double(x):\n    return x * 2"
paths: [prefill, decode, chunked]
targets:
  - {name: current, engine: transformers, dtype: float32, packages: [transformers==4.57.6]}
  - {name: next, engine: transformers, dtype: float32, packages: [transformers==5.27.1], against: current}
