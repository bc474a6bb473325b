# Every canary on every path but `traffic`, with no download. Quick enough for each pull request to an engine.
name: canaries
models: [canary:all]
known: shipped
paths: [prefill, decode, chunked, batched, generate, repeat, truncated, padded, packed, flags, resumed, crowded,
        speculative, sampler, tokenizer]
targets:
  - {name: float32, engine: transformers, dtype: float32}
