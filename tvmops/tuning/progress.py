"""Shows how far tuning is, and the best so far: as a bar on a terminal, and as a line for each kernel anywhere."""

import sys
from collections.abc import Sequence

from tqdm import tqdm

from .records import NOISY, Record, trials, winners
from .sizes import EXAMPLE, NAMES


def _speedups(records: Sequence[Record]) -> str:
    timings = {
        size: [record.timings[size].speedup for record in records if size in record.timings]
        for size in (*NAMES, EXAMPLE)
    }
    return ", ".join(f"{size} {max(found):.2f}x" for size, found in timings.items() if found)


class Progress(tqdm):
    def __init__(self, kernels: int) -> None:
        super().__init__(total=kernels, unit="kernel", leave=False, disable=None, dynamic_ncols=True)
        self._finished, self._kernels = 0, kernels
        self._noisy: dict[str, float] = {}

    def show_trials(self, name: str, records: Sequence[Record]) -> None:
        self.set_description_str(name, refresh=False)
        self.set_postfix_str(f"trial {len(trials(records))}, best before the confirmation: {_speedups(records)}")

    def show_winners(self, name: str, records: Sequence[Record], ended_early: str | None = None) -> None:
        self._finished += 1
        self.update()
        best = _speedups(list(winners(records).values()))
        found = f"{len(trials(records))} trials; best: {best}" if best else "not tuned"
        line = f"[{self._finished}/{self._kernels}] {name}: {found}"
        self.write(f"{line} ({ended_early})" if ended_early else line, sys.stderr)
        if (noise := max((each.timings[size].noise for size, each in winners(records).items()), default=0)) > NOISY:
            self._noisy[name] = noise

    def warnings(self) -> list[str]:
        """They are printed too."""
        if not self._noisy:
            return []
        worst = max(self._noisy, key=self._noisy.__getitem__)
        warning = (
            f"the final timings of {len(self._noisy)} of {self._kernels} kernels spread by over {NOISY:.0%} "
            f"({self._noisy[worst]:.0%} for {worst}), which hides gains: tune on a quiet machine"
        )
        self.write(f"tvmops: {warning}", sys.stderr)
        return [warning]
