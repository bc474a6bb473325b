"""The sampler and tokenizer paths, as they run beside an engine."""
