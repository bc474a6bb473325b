"""Limits on a job, far above real use. They are listed in docs/jobs.md."""

JOB_BYTES = 4 * 2**20
PROMPT_FILE_BYTES = 32 * 2**20
NESTING = 32
#: Keys and values in a job file, and their characters, counting each use of an alias in full.
VALUES = 500_000
CHARACTERS = 32 * 2**20
MODELS = 1_000
TARGETS = 1_000
#: Sequences to score: a prompt counts once, and once more for each choice.
PROMPTS = 100_000
#: One for each model, target and path.
RUNS = 100_000
#: The tokens of all prompts, summed over the models.
TOKENS = 20_000_000
