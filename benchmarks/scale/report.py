"""One figure, beside its peer's if it has one, and the table of them all."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    measured: float
    unit: str = ""
    peer: tuple[str, float] | None = None

    @property
    def ratio(self) -> float | None:
        """`measured` divided by the peer's figure."""
        return self.measured / self.peer[1] if self.peer and self.peer[1] else None

    def cells(self) -> list[str]:
        peer = f"{self.peer[0]}: {amount(self.peer[1], self.unit)}" if self.peer else ""
        ratio = "" if self.ratio is None else amount(self.ratio)
        return [self.work, amount(self.measured, self.unit), peer, ratio]


def amount(value: float, unit: str = "") -> str:
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits}{'' if unit.startswith('%') else ' '}{unit}".strip()


def table(rows: list[Row]) -> str:
    lines = [["Work", "Measured", "Compared with", "Ratio"], ["---"] * 4]
    return "\n".join(f"| {' | '.join(it)} |" for it in lines + [row.cells() for row in rows])
