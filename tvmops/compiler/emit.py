"""Writes a formula as TIR, one local variable for each operation, after the last pass that could simplify it."""

import contextlib
import functools
import math
from collections import ChainMap
from collections.abc import Iterator, Sequence

import tvm
from tvm import tirx

from ..abi.kernels import storage_dtype
from ..abi.targets import Target
from ..scalar import emulation
from ..scalar.formats import FORMATS, HALVES, width
from ..scalar.intervals import without_intervals
from ..scalar.specialise import IN_RANGE
from ..scalar.value import Value, expand, in_order, parameter, rewrite
from ..te.formula import Expr, dtype_of

COEFFICIENT = "coefficient"
_PLAIN = {
    "add": tirx.Add,
    "sub": tirx.Sub,
    "mul": tirx.Mul,
    "div": tirx.Div,
    "and": tirx.BitwiseAnd,
    "or": tirx.BitwiseOr,
    "xor": tirx.BitwiseXor,
    "not": tirx.BitwiseNot,
    "shl": tirx.LShift,
    "shr": tirx.RShift,
    "lt": tirx.LT,
    "le": tirx.LE,
    "eq": tirx.EQ,
    "select": tirx.Select,
}
_BRANCHES = ("rarely", "lazily")
_LOGICAL = {"and": tirx.And, "or": tirx.Or, "not": tirx.Not, "xor": tirx.NE}
_LIBRARY_NAMES = {"fma": "fma", "sqrt": "sqrt", "abs": "fabs"}
_CUDA_CONVERSIONS = {
    ("float16", "float32"): ("__ushort_as_half", "__half2float"),
    ("float32", "float16"): ("__float2half_rn", "__half_as_ushort"),
    ("float32", "bfloat16"): ("__float2bfloat16_rn", "__bfloat16_as_ushort"),
}


def vector_type(dtype: str, lanes: int) -> str:
    return storage_dtype(dtype) + (f"x{lanes}" if lanes > 1 else "")


def lanes_of(expr: Expr) -> int:
    return int(dtype_of(expr).partition("x")[2] or 1)


def splat(expr: Expr, lanes: int) -> Expr:
    return tirx.Broadcast(expr, lanes) if lanes > lanes_of(expr) else expr


def llvm(dtype: str, name: str, *args: Expr) -> Expr:
    return tirx.call_llvm_pure_intrin(dtype, f"llvm.{name}", *args)


def any_lane(condition: Expr) -> Expr:
    return llvm("bool", "vector.reduce.or", condition) if lanes_of(condition) > 1 else condition


def masked_load(address: Expr, mask: Expr, otherwise: Expr) -> Expr:
    """Lanes outside the mask touch no memory, and get `otherwise`."""
    otherwise = splat(otherwise, lanes_of(mask))
    return tirx.call_llvm_intrin(otherwise.ty, "llvm.masked.load", address, mask, otherwise)


def masked_store(address: Expr, mask: Expr, value: Expr) -> Expr:
    return tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.masked.store", value, address, mask))


def allocate(buffer: Expr) -> Expr:
    """On the stack, so that LLVM can keep it in registers. By default TVM would call its heap allocator."""
    return tirx.AllocBuffer(buffer, annotations={"disable_lower_builtin": tirx.const(True)})


def _view(dtype: str, expr: Expr) -> Expr:
    return expr if dtype_of(expr) == dtype else tirx.call_intrin(dtype, "tirx.reinterpret", expr)


class Backend:
    """Writes operations for one target. One instance serves one module, and collects the functions it calls."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.on_gpu = target.device == "cuda"
        self.baseline = target.name == "x86-64"
        self.functions: dict[str, tuple[Expr, Expr]] = {}
        self.coefficients: dict[float, int] = {}
        """On CUDA, the place of each float64 in a table in constant memory."""
        self._tabulates = True

    @contextlib.contextmanager
    def literal_coefficients(self) -> Iterator[None]:
        """For a loop that seldom runs. nvcc would load its table entries at the kernel's entry, and then spill them."""
        self._tabulates = False
        yield
        self._tabulates = True

    def prepare(self, formula: Value) -> Value:
        """The formula in operations that this target has."""
        return rewrite(without_intervals(expand(formula)), self._legalise)

    def _legalise(self, node: Value) -> Value:
        if node.op == "alternatives":
            return node.args[0 if self.target.has_masks else 1]
        if node.op == "cast" and {node.dtype, node.args[0].dtype} & set(HALVES):
            (x,) = node.args
            if x.dtype in HALVES:
                native = x.dtype == "float16" and not self.baseline
                return (x.astype("float32") if native else emulation.widen_half(x)).astype(node.dtype)
            if x.dtype == "float64":
                raise NotImplementedError(f"a cast from float64 to {node.dtype} is not supported")
            native = self.on_gpu or (node.dtype == "float16" and not self.baseline)
            x = x.astype("float32")
            return x.astype(node.dtype) if native else emulation.narrow_to_half(x, node.dtype)
        return node

    def constant(self, node: Value, lanes: int) -> Expr:
        if node.dtype not in FORMATS or (not self.on_gpu and node.dtype not in HALVES):
            return splat(tirx.const(node.payload, node.dtype), lanes)
        # The CUDA printer keeps only 15 decimals of a float64, so constants go as bits.
        bits = node.format.encode(node.payload)
        if node.dtype == "float64" and bits % 2**32 and self._tabulates:  # as a literal it costs two instructions
            place = self.coefficients.setdefault(node.payload, len(self.coefficients))
            return tirx.call_pure_extern(node.dtype, COEFFICIENT, place)
        if node.dtype == "float32" and math.isfinite(node.payload):
            return tirx.const(node.payload, node.dtype)
        return splat(_view(storage_dtype(node.dtype), tirx.const(bits, f"uint{width(node.dtype)}")), lanes)

    def operation(self, node: Value, args: list[Expr], lanes: int) -> Expr:
        dtype, is_float = vector_type(node.dtype, lanes), node.dtype in FORMATS
        if self.on_gpu and node.payload == IN_RANGE:
            return tirx.call_pure_extern(dtype, f"{node.op}_in_range", *args)
        if node.op in _LIBRARY_NAMES:
            name = _LIBRARY_NAMES[node.op]
            if self.on_gpu:
                return tirx.call_pure_extern(dtype, name + "f" * (node.dtype == "float32"), *args)
            return llvm(dtype, name, *args)
        if node.op == "estimate":
            return self._estimate(node, args[0], lanes)
        if node.op == "neg":
            return tirx.Sub(self.constant(node.like(-0.0), lanes), *args)
        if node.op == "is_nan":
            return tirx.call_intrin(dtype, "tirx.isnan", *args)
        if node.op == "upper_half":
            return tirx.Shuffle([_view(f"uint16x{2 * lanes}", *args)], list(range(1, 2 * lanes, 2)))
        if node.op == "view":
            return _view(dtype, *args)
        if node.op == "cast":
            return self._cast(node.args[0].dtype, node.dtype, args[0], lanes)
        if node.op in ("add", "sub", "mul") and node.dtype.startswith("uint") and not self.on_gpu:
            # TVM tells LLVM that unsigned arithmetic never wraps. In twice the width it does not, and LLVM narrows it.
            wide = vector_type(f"{'int' if node.op == 'sub' else 'uint'}{2 * width(node.dtype)}", lanes)
            return tirx.Cast(dtype, _PLAIN[node.op](*(tirx.Cast(wide, arg) for arg in args)))
        result = (_LOGICAL if node.dtype == "bool" and node.op in _LOGICAL else _PLAIN)[node.op](*args)
        if node.op in ("mul", "div") and is_float and not self.on_gpu:
            return llvm(dtype, "arithmetic.fence", result)  # or LLVM fuses it into a later sum
        return result

    def _estimate(self, node: Value, x: Expr, lanes: int) -> Expr:
        """Of 1 / x or 1 / sqrt(x), to 14 bits, which AVX-512 gives for one whole register at a time."""
        own = 512 // width(node.dtype)
        name = f"x86.avx512.{'rsqrt' if node.payload == 'sqrt' else 'rcp'}14.{'ps' if own == 16 else 'pd'}.512"
        parts = [tirx.Shuffle([x], list(range(first, first + own))) for first in range(0, lanes, own)]
        every_lane = tirx.const(2**own - 1, f"uint{own}")
        return tirx.Shuffle([llvm(dtype_of(x), name, x, x, every_lane) for x in parts], list(range(lanes)))

    def _cast(self, source: str, dtype: str, x: Expr, lanes: int) -> Expr:
        half = next((kind for kind in (source, dtype) if kind in HALVES), None)
        if half is None:
            return tirx.Cast(vector_type(dtype, lanes), x)
        if self.on_gpu:
            for function in _CUDA_CONVERSIONS[source, dtype]:
                x = tirx.call_pure_extern(storage_dtype(dtype), function, x)
            return x
        native = vector_type("float32", lanes).replace("float32", half)
        if source == half:
            return tirx.Cast(vector_type(dtype, lanes), _view(native, x))
        return _view(vector_type(dtype, lanes), tirx.Cast(native, x))

    def software_fma(self, dtype: str, args: list[Expr], result: Expr) -> Expr:
        """A call that stores into `result`. Inlined, it would be forty operations for each coefficient."""
        name, address = f"fma_{dtype_of(result)}", tirx.address_of(result)
        if name not in self.functions:
            params = [*(tirx.Var(letter, result.ty) for letter in "abc"), tirx.Var("result", address.ty)]
            scope = Scope(self, params, lanes_of(result))
            slot = tirx.decl_buffer((1,), dtype_of(result), data_alignment=1)
            value = scope.emit(emulation.fused_multiply_add(*(parameter(i, dtype) for i in range(3))))
            body = scope.before(tirx.DeclBuffer(slot, data=params[-1]), tirx.BufferStore(slot, value, [0]))
            # TVM marks only a compute scope as noinline. That returns a status, so its parent must too.
            body = sequence([tirx.AttrStmt(0, "compute_scope", f"{name}_body", body), tirx.Return(tirx.const(0))])
            self.functions[name] = tvm.ir.GlobalVar(name), tirx.PrimFunc(params, body, tvm.ir.PrimType("int32"))
        return tirx.Evaluate(tvm.ir.Call(self.functions[name][0], [*args, address], ret_ty="int32"))


class Scope:
    """Straight-line code. With `usual_only`, it leaves out the rare paths, and notes their conditions."""

    def __init__(self, backend: Backend, leaves: Sequence[Expr], lanes: int, usual_only: bool = False) -> None:
        self.backend, self.leaves, self.lanes, self.usual_only = backend, leaves, lanes, usual_only
        self.known: ChainMap[str, Expr] = ChainMap()
        self.statements: list[Expr] = []
        self.rare_conditions: list[Expr] = []

    def bind(self, expr: Expr) -> Expr:
        """Stores a value on the stack. TVM's analyser would inline a bound name into every use, in exponential time."""
        if dtype_of(expr).startswith("bool"):
            # Masks cannot be stored. The call is an identity, which keeps the analyser from failing on their lanes.
            name = tirx.Var("holds", expr.ty)
            self.statements.append(tirx.Bind(name, tirx.call_intrin(expr.ty, "tirx.tvm_thread_invariant", expr)))
            return name
        return new_slot(self.statements, expr)

    def needs_rare_path(self) -> Expr | None:
        """Whether any lane needed a rare path that was left out."""
        return any_lane(functools.reduce(tirx.Or, self.rare_conditions)) if self.rare_conditions else None

    def before(self, *statements: Expr) -> Expr:
        return sequence([*self.statements, *statements])

    def _operands(self, node: Value) -> Sequence[Value]:
        """Those that must be computed here, before the node."""
        if node.digest in self.known:
            return ()
        if node.op == "loop":
            # Tangents come last in a loop's state. Taken first, each is computed beside its value, step by step.
            # Otherwise all of the value's steps would wait for it in registers, and a GPU would spill them.
            return _loop_inputs(node)[:: -1 if self.backend.on_gpu else 1]
        return node.args[::2] if node.op in _BRANCHES else node.args

    def emit(self, formula: Value) -> Expr:
        return self.emit_all([formula])[0]

    def emit_all(self, formulas: Sequence[Value]) -> list[Expr]:
        nodes = in_order(formulas, self._operands)
        branches = [node for node in nodes if node.op in _BRANCHES and not (self.usual_only and node.op == "rarely")]
        for node in nodes:
            while node.digest not in self.known and node.op in _BRANCHES and node in branches:
                self._branch(self._independent([x for x in branches if x.args[0].digest == node.args[0].digest]))
            if node.digest not in self.known:
                self.known[node.digest] = self._node(node, [self.known[arg.digest] for arg in self._operands(node)])
        return [self.known[formula.digest] for formula in formulas]

    def _independent(self, nodes: Sequence[Value]) -> list[Value]:
        """Those that are still to be computed, and need none of the others."""
        waiting = {node.digest: node for node in nodes if node.digest not in self.known}
        dependent: set[str] = set()
        if len(waiting) > 1:
            for node in in_order(waiting.values(), lambda node: () if node.digest in self.known else node.args):
                if any(arg.digest in waiting or arg.digest in dependent for arg in node.args):
                    dependent.add(node.digest)
        return [node for digest, node in waiting.items() if digest not in dependent]

    def _branch(self, nodes: Sequence[Value]) -> None:
        """One branch for `rarely` and `lazily` nodes of one condition, so that it does their common work once."""
        condition, *usuals = self.emit_all([nodes[0].args[0], *(node.args[2] for node in nodes)])
        branch, results = self.inner(), [self.bind(usual) for usual in usuals]
        chosen = zip(results, branch.emit_all([node.args[1] for node in nodes]), usuals, strict=True)
        stores = [store(result, tirx.Select(condition, value, usual)) for result, value, usual in chosen]
        self.statements.append(tirx.IfThenElse(any_lane(condition), branch.before(*stores), None))
        self.known.update({node.digest: result for node, result in zip(nodes, results, strict=True)})

    def _node(self, node: Value, args: list[Expr]) -> Expr:
        if node.op == "parameter":
            return self.bind(splat(self.leaves[node.payload], self.lanes))
        if node.op == "constant":
            return self.backend.constant(node, self.lanes)
        if node.op == "view" and node.args[0].op == "constant":
            args = [self.bind(*args)]  # the CUDA printer takes its address
        if node.op == "fma" and self.backend.baseline:
            result = self.bind(args[0])
            self.statements.append(self.backend.software_fma(node.dtype, args, result))
            return result
        if node.op == "loop":
            return self._loop(node)
        if node.op == "final":
            return args[0][node.payload]
        if node.op == "rarely":
            self.rare_conditions.append(args[0])
            return args[1]
        return self.bind(self.backend.operation(node, args, self.lanes))

    def inner(self) -> "Scope":
        """For a branch or a loop's body. It reuses what has been computed here, and never leaves out a rare path."""
        scope = Scope(self.backend, self.leaves, self.lanes)
        scope.known = self.known.new_child()
        return scope

    def _loop(self, node: Value) -> list[Expr]:
        (name, limit), count = node.payload, len(node.args) // 2
        state, turns = (
            [self.bind(self.known[x.digest]) for x in node.args[:count]],
            self.bind(tirx.const(limit, "int32")),
        )
        test = self.inner()
        for i, slot in enumerate(state):
            test.known[Value("carried", node.args[i].dtype, payload=(name, i)).digest] = test.bind(slot)
        going, body = test.emit(node.args[count]), test.inner()
        moved = body.emit_all(node.args[count + 1 :])
        stores = [store(slot, tirx.Select(going, value, slot)) for slot, value in zip(state, moved, strict=True)]
        turn = tirx.IfThenElse(any_lane(going), body.before(*stores, store(turns, turns - 1)), store(turns, 0))
        self.statements.append(tirx.While(turns > 0, test.before(turn)))
        return state


def _loop_inputs(loop: Value) -> list[Value]:
    """The initial state, and the loop-invariant values, which are computed before the loop."""
    count, unbound = len(loop.args) // 2, dict[str, frozenset[str]]()
    for node in in_order(loop.args[count:]):
        own = [node.payload[0]] if node.op == "carried" else []
        names = frozenset(own).union(*(unbound[x.digest] for x in node.args))
        unbound[node.digest] = names - {node.payload[0]} if node.op == "loop" else names
    inside = in_order(loop.args[count:], lambda node: node.args if unbound[node.digest] else ())
    return [*loop.args[:count], *(node for node in inside if not unbound[node.digest])]


def new_slot(statements: list[Expr], value: Expr) -> Expr:
    """Appends the declaration of a local variable, and returns a load of it."""
    slot = tirx.decl_buffer((1,), dtype_of(value), "t", scope="local", data_alignment=8)
    statements += [allocate(slot), tirx.BufferStore(slot, value, [0])]
    return tirx.BufferLoad(slot, [0])


def store(slot: Expr, value: Expr) -> Expr:
    """Assigns to what `new_slot` returned."""
    return tirx.BufferStore(slot.source, value, [0])


def sequence(statements: Sequence[Expr]) -> Expr:
    flat = [part for each in statements for part in (each.seq if isinstance(each, tirx.SeqStmt) else [each])]
    return tirx.SeqStmt(flat) if len(flat) > 1 else flat[0] if flat else tirx.Evaluate(0)
