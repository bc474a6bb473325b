# Every canary on every path, with no download. Quick enough for each pull request to an engine.
name: canaries
models: [canary:all]
known: shipped
paths: all
traffic: {requests: 32, tokens: 128}
targets:
  - {name: float32, engine: transformers, dtype: float32}
