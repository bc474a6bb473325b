# Faults that begin far into a prompt. The farm makes the prompt, and stores 256 of its 32,000 rows.
# For a model of your own, `farm submit --dry-run` says how much memory its reference needs.
name: long-context
models: [canary:llama-long]
prompts:
  - length: 32000
keep: 256
paths: [prefill]
targets:
  - {name: float32, engine: transformers, dtype: float32}
