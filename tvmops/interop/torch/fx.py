"""Refuses the proxies of torch.fx.symbolic_trace, with an error that says what to use instead."""

from typing import Any, NoReturn

from ...runtime.library import Binding


class Proxies(Binding):
    name = "torch.fx"
    precedence = 5

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(
            "torch.fx.symbolic_trace gives no types or shapes, which a tvmops call needs; "
            "use torch.export or make_fx, or mark the calling function with torch.fx.wrap"
        )

    take_over = take_over_graph = operand_type = promotion = _refuse


LIBRARY = Proxies()
