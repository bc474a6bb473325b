"""A regression farm for LLM inference numerics."""
