"""The rows of the results, and their table."""

from dataclasses import dataclass


@dataclass
class Row:
    measure: str
    unit: str
    p50: float
    p90: float
    peer: str | None = None
    peer_p50: float | None = None
    target: str | None = None
    met: bool | None = None


def percentile(samples: list[float], fraction: float) -> float:
    return round(sorted(samples)[min(len(samples) - 1, int(len(samples) * fraction))], 1)


def row(measure: str, unit: str, samples: list[float]) -> Row:
    return Row(measure, unit, percentile(samples, 0.5), percentile(samples, 0.9))


def print_table(rows: list[Row]) -> None:
    lines = [("MEASURE", "UNIT", "P50", "P90", "PEER", "RATIO", "TARGET")]
    for item in rows:
        lines.append((
            item.measure,
            item.unit,
            f"{item.p50:g}",
            f"{item.p90:g}",
            f"{item.peer} {item.peer_p50:g}" if item.peer else "",
            f"{item.p50 / item.peer_p50:.2f}" if item.peer_p50 else "",
            f"{item.target}: {'met' if item.met else 'MISSED'}" if item.target else "",
        ))
    widths = [max(len(cell) for cell in column) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())
