from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our figure beside a peer's, both from one run. `target` is the highest ratio allowed."""

    work: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    target: float | None = None

    def __str__(self) -> str:
        ratio = self.ours / self.peer
        met = "" if self.target is None else f"≤ {self.target}×, {'met' if ratio <= self.target else 'MISSED'}"  # noqa: RUF001
        ours, peer = (
            f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}" for value in (self.ours, self.peer)
        )
        return f"| {self.work} | {ours} {self.unit} | {self.peer_name} | {peer} {self.unit} | {ratio:.2f} | {met} |"
