"""The scorecard of the sampler and tokenizer audits. Alone: `python -m scorecard.audits`."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from farm.errors import FarmError
from farm.verdict.audits.outcome import Outcome
from farm.verdict.audits.sampler import judge_sampler
from farm.verdict.rules.tolerances import FALSE_ALARM_RATE
from farm_workers import canaries, engines
from farm_workers.audits.fit import SLACK
from farm_workers.audits.sampler import audit_sampler
from farm_workers.interface import Model, Prompt, Scorer, Target
from scorecard.audit_jobs import sampler_job, tokenizer_job
from scorecard.sampler_faults import FAULTS
from scorecard.samplers import Simulated
from scorecard.tables import table

_CANARIES, _DTYPES = ("llama", "opt", "gpt2", "mixtral"), ("float32", "bfloat16")
_REAL_SEEDS, _SIMULATED = 125, 1000
#: A fault of the simulated sampler, and the words that name it.
SIMULATED_FAULTS: tuple[tuple[dict[str, Any], str], ...] = (
    ({"power": 2}, "temperature applied twice"),
    ({"power": 0}, "an effective temperature of 1, whatever is asked for"),
    ({"factor": 1.3}, "an effective temperature of 1.3 times the one asked for"),
    ({"temperature_last": True}, "temperature applied after top-p and min-p"),
    ({"defaults": {"temperature": 0.8}}, "a hidden default temperature of 0.8"),
    ({"defaults": {"top_k": 40}}, "a hidden default top-k of 40"),
    ({"defaults": {"top_p": 0.9}}, "a hidden default top-p of 0.9"),
    ({"defaults": {"min_p": 0.05}}, "a hidden default min-p of 0.05"),
    ({"forced": {"repetition_penalty": 1}}, "the repetition penalty has no effect on the prompt's tokens"),
    ({"batch": 32}, "one seed for a whole batch"),
    ({"batch": 2000}, "one seed for a whole batch"),
    ({"period": 500}, "the draws are not independent: 100% equal the one 500 before"),
    ({"sticky": 0.3}, "the draws are not independent"),
    ({"unseeded": True}, "a seed does not repeat"),
    ({"seed": 7}, "different seeds give the same draws"),
)


def section() -> str:
    with TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "Audits of real engines": _real(folder),
            "Honest sampler audits": _honest(folder),
            "Simulated sampler faults": _simulated_faults(),
        }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in parts.items())


def judged(scorer: Scorer, prompts: Mapping[int, Prompt], seed: int) -> Outcome:
    """With the default samplers, as a sweep's only run: where an alarm is most easily raised."""
    no_files = Path(__file__).with_name("no model")
    return judge_sampler(audit_sampler(scorer, prompts, (), no_files, {}, seed * 10**6), FALSE_ALARM_RATE)


def simulated_honest(count: int) -> Iterator[Outcome]:
    """Over vocabularies, spreads and precisions, with as much rounding as each precision is allowed."""
    shapes = list(product((256, 4000), (1.0, 2.0, 3.0), ("float32", "float16", "bfloat16", "quantised")))
    for seed in range(count):
        vocabulary, spread, precision = shapes[seed % len(shapes)]
        jitter = 0.9 * SLACK[precision]
        scorer = Simulated(seed, vocabulary=vocabulary, spread=spread, precision=precision, jitter=jitter)
        yield judged(scorer, scorer.prompts, seed)


def _real(folder: Path) -> str:
    rows = []
    for job in (sampler_job(folder), tokenizer_job()):
        for run in _submit(folder, job):
            fault = FAULTS.get(Path(run["model"]).name)
            named = "" if fault is None else "yes" if fault in run["reason"] else "**no**"
            engine = f"{run['engine']} {run['engine_version']}"
            rows.append((run["path"], engine, fault or "", run["verdict"], named, run["reason"]))
    lead = "The sampler on `canary:llama` at temperature 0.7 and top-p 0.9; the tokenizer on SmolLM2."
    return f"{lead}\n\n{table(('Path', 'Engine', 'Planted', 'Verdict', 'Named', 'Reason'), rows)}"


def _submit(folder: Path, job: dict[str, Any]) -> list[dict[str, Any]]:
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    command = [sys.executable, "-m", "farm", "submit", "job.yaml", "--trial", "--json", "--db", "farm.db"]
    ended = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if not ended.stdout:
        raise FarmError(f"`farm submit` exited with status {ended.returncode}")
    return list(json.loads(ended.stdout)["runs"])


def _transformers_honest(folder: Path) -> Iterator[Outcome]:
    import transformers

    transformers.logging.set_verbosity_error()
    for number, (name, dtype) in enumerate(product(_CANARIES, _DTYPES)):
        canaries.build(name, folder / name)
        prompts = [Prompt(tuple(ids)) for ids in canaries.prompts(name)]
        vocabulary, longest = canaries.config(name)["vocab_size"], max(len(p.ids) for p in prompts)
        model = Model(name, str(folder / name), name, vocabulary, longest, str(folder))
        scorer = engines.start(Target("transformers", dtype)).load(model)
        for seed in range(_REAL_SEEDS):
            slot = seed % len(prompts)
            yield judged(scorer, {slot: prompts[slot]}, number * _REAL_SEEDS + seed)


def _honest(folder: Path) -> str:
    def row(name: str, found: Iterable[Outcome]) -> tuple[object, ...]:
        outcomes = list(found)
        seen = sorted(outcome.detectable or float("inf") for outcome in outcomes if outcome.passed)
        return name, f"{len(outcomes):,}", len(outcomes) - len(seen), f"{seen[len(seen) // 2]:.0%}"

    rows = [
        row(
            f"transformers, {len(_CANARIES)} canaries in {' and '.join(_DTYPES)}",
            _transformers_honest(folder),
        ),
        row("simulated, with ties and rounding", simulated_honest(_SIMULATED)),
    ]
    header = ("Draws from", "Audits", "False alarms", "Median temperature error that would show")
    lead = f"Each has its own seed, and is judged at a false-alarm rate of {FALSE_ALARM_RATE:g}."
    return f"{lead}\n\n{table(header, rows)}"


def _simulated_faults(count: int = 20) -> str:
    rows = []
    for fault, words in SIMULATED_FAULTS:
        outcomes = [judged(Simulated(seed, fault), Simulated.prompts, seed) for seed in range(count)]
        caught = sum(not outcome.passed for outcome in outcomes)
        rows.append((f"`{json.dumps(fault)}`", caught, sum(words in o.text for o in outcomes), words))
    return table(("Fault", f"Caught, of {count}", "Named", "As"), rows)


if __name__ == "__main__":
    print(section())
