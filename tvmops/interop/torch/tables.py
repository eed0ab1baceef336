"""`all_orders` on PyTorch tensors of float64 or complex128."""

from collections.abc import Sequence

import torch

from ...abi.tables import Table
from ...api.all_orders import tabulate
from ...api.table_slopes import Slopes, slopes
from ...runtime.tables import on_addresses
from .memory import DOUBLES, MEMORY, sharing_cores
from .rules import OptionalTensors, Rules, Tensors


class TableRules(Rules):
    def __init__(self, table: Table) -> None:
        self.table = table

    def results(self, operands: Tensors) -> torch.Tensor:
        with sharing_cores():
            return on_addresses(MEMORY, self.table, self._checked(operands).contiguous())

    def empty_results(self, operands: Tensors) -> torch.Tensor:
        z = self._checked(operands)
        return z.new_empty((self.table.count, *z.shape), dtype=DOUBLES[self.table.gives_complex(z.is_complex())])

    @staticmethod
    def _checked(operands: Tensors) -> torch.Tensor:
        """A kernel trusts its operand's type, and a saved program can be given another."""
        if operands[0].dtype not in DOUBLES:
            raise TypeError(f"all_orders was traced for double precision, not for {operands[0].dtype}")
        return operands[0]

    def _slopes(self, z: torch.Tensor) -> Slopes:
        rows = torch.arange(self.table.count, dtype=torch.float64, device=z.device)
        return slopes(torch, tabulate, self.table, z, rows)

    def vjp(self, operands: Tensors, cotangents: OptionalTensors, wanted: Sequence[bool]) -> OptionalTensors:
        (z,), (dy,) = operands, cotangents
        holomorphic, of_phase, rate = self._slopes(z)
        gradient = (dy * holomorphic.conj()).sum(0)
        if of_phase is not None:
            gradient = gradient + (dy * of_phase.conj()).sum(0).real * (rate.conj() * 1j)
        return [gradient if z.is_complex() else gradient.real]

    def jvp(self, operands: Tensors, tangents: OptionalTensors) -> torch.Tensor:
        (z,), (dz,) = operands, tangents
        return self._slopes(z).tangent(dz)

    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> torch.Tensor:
        return tabulate(self.table, operands[0].movedim(axes[0], 0)).movedim(1, 0)
