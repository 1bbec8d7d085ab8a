"""Explanations and a model's facts in words and small tables."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from widemargin.readers.names import listing
from widemargin.training.explain.explanation import Explanation
from widemargin.training.summary import MOST_LISTED, Listing, title_of
from widemargin.training.tasks import TASKS


def importance_listings(explanation: Explanation) -> list[Listing]:
    """Return a table of the most important columns, and one of any words."""
    importance, words = explanation.importance, explanation.word_importance
    total = sum(importance.values()) or 1.0
    rows = [[name, f"{value:.4g}", f"{value / total:.1%}"] for name, value in importance.items()]
    remark = f"The mean absolute share of the score, over {len(explanation.scores):,} rows."
    if len(rows) > MOST_LISTED:
        remark += f" {len(rows) - MOST_LISTED:,} more columns matter less; --json lists all."
    listings = [Listing("Columns", ["", "Importance", "Of all"], rows[:MOST_LISTED], remark)]
    if words:
        rows = [[word, f"{value:.4g}"] for word, value in words.items()]
        listings.append(Listing("Words", ["", "Importance"], rows[:MOST_LISTED]))
    return listings


def describe_model(facts: Mapping[str, Any]) -> dict[str, str]:
    """Put what `info` returns into a line for each topic."""
    target = f" of {facts['target']!r}" if facts["target"] else ""
    lines = {"Task": f"{TASKS[facts['task']].title}{target}"}
    if facts["classes"]:
        lines["Classes"] = listing(facts["classes"], MOST_LISTED)
    by_kind = defaultdict(list)
    for name, kind in facts["columns"].items():
        by_kind[kind].append(name)
    lines |= {kind.capitalize(): listing(names, 100) for kind, names in by_kind.items()}
    if facts["unused_columns"]:
        lines["Unused"] = listing(list(facts["unused_columns"]), 100)
    lines["Model"] = _pairs(facts["parameters"])
    lines["Certificate"] = _pairs(facts["certificate"]) or "none"
    if facts["rows"] is None:
        return lines | {"Training": "not recorded: it was fitted in Python, or saved in format 1"}
    data, split = facts["data_hash"], facts["split"]
    lines["Data"] = f"{facts['rows']:,} rows; SHA-256 of the {data['of']} {data['sha256']}"
    lines["Options"] = _pairs(facts["options"]) or "the defaults"
    lines["Split"] = f"{split['kind']}: {split['reason']}"
    if held := facts["held_out"]:
        figures = (
            f"{title_of(name)} {each['value']:.4g}" for name, each in held["metrics"].items()
        )
        lines["Held out"] = f"{', '.join(figures)} on {held['rows']:,} rows ({split['validation']})"
    lines["Versions"] = ", ".join(map(" ".join, facts["versions"].items()))
    lines["Updates"] = "none"
    if updates := facts["updates"]:
        rows = sum(each["rows"] for each in updates)
        lines["Updates"] = f"{len(updates):,}, with {rows:,} rows, since any held-out figures"
    return lines


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
        if value is not None
    )
