"""The results as Markdown tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from statistics import mean, median, stdev
from typing import Any

from benchmarks.training.cost import BASELINES, SAVE_INTERVAL
from benchmarks.training.jobs import Json
from benchmarks.training.scenarios import SCENARIOS

PHASES = {
    "exception": "Exception",
    "exit": "Exited",
    "first-line": "First line",
    "imported": "Imported",
    "group": "Group formed",
    "model": "Model built",
    "restored": "Restored",
    "ddp": "Wrapped in DDP",
    "step": "First step",
}
# Student's t for 95%, from two runs on. With more than ten, the interval is a little too wide.
STUDENT = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26]

Rows = list[list[str]]


def tables(parts: Json) -> str:
    def rows() -> Iterator[Rows]:
        for model, contenders in parts.get("pauses", {}).items():
            yield _pauses(model, contenders)
        yield _phases(parts.get("pauses", {}))
        yield _cost(parts.get("cost", {}))
        yield _goodput(parts.get("goodput", {}))

    return "\n\n".join(_table(*it) for it in rows() if len(it) > 1)


def _table(head: list[str], *body: list[str]) -> str:
    rows = [head, ["---"] * len(head), *body]
    return "\n".join(f"| {' | '.join(row + [''] * (len(head) - len(row)))} |" for row in rows)


def _good(runs: list[Any]) -> list[Json]:
    return [it for it in runs if not isinstance(it, str)]


def _cell(runs: list[Any], describe: Callable[[list[Json]], str]) -> str:
    counts = Counter(it for it in runs if isinstance(it, str))
    failures = [f"{why} ({count} of {len(runs)})" for why, count in counts.items()]
    return "; ".join([describe(_good(runs)), *failures] if _good(runs) else failures)


def _pauses(model: str, contenders: Json) -> Rows:
    def spread(runs: list[Json]) -> str:
        pauses = [it["pause"] for it in runs]
        middle, least, most = (f"{it(pauses):.2f}" for it in (median, min, max))
        return f"{middle} ({least} to {most})"

    scenarios = [it for it in SCENARIOS if any(it in row for row in contenders.values())]
    title = f"Seconds without a step, {model} model: median (range)"
    rows = [
        [title, *scenarios, f"Steps lost in all runs: {', '.join(scenarios)}", "A step", "Runs"]
    ]
    for name, row in contenders.items():
        runs = [row.get(it, []) for it in scenarios]
        lost = [
            str(sum(run["steps_lost"] for run in _good(it))) if _good(it) else "-" for it in runs
        ]
        steps = [run["step"] for it in runs for run in _good(it)]
        step = f"{median(steps):.3f}" if steps else ""
        count = str(min(len(it) for it in row.values()))
        rows.append([name, *(_cell(it, spread) for it in runs), ", ".join(lost), step, count])
    return rows


def _phases(models: Json) -> Rows:
    rows = [["Milliseconds until the last rank is there: median", *PHASES.values()]]
    for model, contenders in models.items():
        for scenario, runs in contenders.get("elastic-cluster", {}).items():
            row = [f"{model}, {scenario}"]
            for phase in PHASES:
                times = [it["phases"][phase] for it in _good(runs) if phase in it["phases"]]
                row.append(f"{median(times) * 1000:.0f}" if times else "")
            rows.append(row)
    return rows


def _interval(values: list[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:+.2f}"
    student = STUDENT[min(len(values) - 2, len(STUDENT) - 1)]
    return f"{mean(values):+.2f} ± {student * stdev(values) / len(values) ** 0.5:.2f}"


def _lost_to_saving(turns: list[float], saving: list[float]) -> float:
    return sum(saving) - len(saving) * median(turns)


def _cost(models: Json) -> Rows:
    columns = ["A step, ms", "More, ms", "More, %", "A save each minute adds, %"]
    rows = [["While all is well: mean ± 95% interval", *columns]]
    for model, outcomes in models.items():
        runs = _good(outcomes)
        if len(runs) < len(outcomes):
            rows.append([model, _cell(outcomes, lambda good: f"{len(good)} good")])
        for variant, baseline in BASELINES.items() if runs else ():
            step = mean(median(it[variant]["turns"]) for it in runs)
            row = [f"{model}, {variant}", f"{step * 1000:.2f}"]
            if baseline:
                pairs = [
                    zip(it[variant]["turns"], it[baseline]["turns"], strict=True) for it in runs
                ]
                more = [median(a - b for a, b in it) for it in pairs]
                plain = mean(median(it[baseline]["turns"]) for it in runs)
                row += [_interval([it * scale for it in more]) for scale in (1000, 100 / plain)]
            if "saving" in runs[0][variant]:
                lost = [_lost_to_saving(**it[variant]) for it in runs]
                row.append(_interval([100 * it / SAVE_INTERVAL for it in lost]))
            rows.append(row)
    return rows


def _goodput(contenders: Json) -> Rows:
    columns = {
        "Goodput in samples": "{share_of_samples:.1%}",
        "In steps": "{share_of_steps:.1%}",
        "Kills": "{kills}",
        "Changes of the group": "{changes}",
        "Seconds without a step": "{paused:.1f}",
        "Steps lost": "{steps_lost}",
    }
    rows = [["With a kill each minute", *columns]]
    for name, (run, *_) in contenders.items():
        cells = [run] if isinstance(run, str) else [it.format(**run) for it in columns.values()]
        rows.append([name, *cells])
    return rows
