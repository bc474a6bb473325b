"""Rules for the sampler and tokenizer paths: pure functions of what an audit found."""
