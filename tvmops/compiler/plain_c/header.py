"""Writes the C header. Of a user's text, only identifiers and numbers get into it."""

from ...scalar.formats import COMPLEX, HALVES
from .interface import Function, Interface, Parameter
from .names import parameter_names

STATUSES = {
    "OK": "success",
    "BAD_LENGTH": "n is negative, or more than 2^48",
    "NULL_POINTER": "a pointer is null",
    "MISALIGNED": "a pointer is not aligned for its type",
    "OVERLAP": "two results overlap",
    "BAD_NUMBER": "a number is not an order that its function takes, or does not fit its integer type",
    "OUT_OF_MEMORY": "there is no memory for temporary arrays",
    "UNSUPPORTED_CPU": "this CPU has none of the library's instruction sets",
    "CUDA_ERROR": "CUDA failed, or there is no such GPU",
    "INTERNAL_ERROR": "a kernel refused its arguments, which is a bug in tvmops",
}
"""Numbered from 0. Programs are compiled with these numbers, so add only at the end."""

_RULES = """\
/* Written by tvmops.export_c. It is C99 and C++.
 *
 * Each function returns a status, which is 0 for success. Any number of threads may call at once.
 * Arrays are contiguous, and n may be 0. A pointer may be null only where it has no elements.
 * In place is allowed: a result may overlap an input, which is then copied first. Results may not overlap each other.
 * The results have the same bits as in Python, whatever the thread's rounding mode and its handling of subnormals.
 */"""
_ABOUT = {
    "cpu": """\
/* The instruction set that was chosen when the library was loaded, or a null pointer if this CPU has none of
 * {targets}. A function runs on the calling thread alone. */
const char* {prefix}_instruction_set(void);""",
    "cuda": """\
/* A function that ends in _cuda takes device pointers, for results of one element too, the GPU's number, and a CUstream
 * or cudaStream_t of that GPU, or null for its default stream. It queues its work there, and does not wait for it.
 * After a CUDA error, this says what failed. The text is the calling thread's, and lasts until its next error. */
const char* {prefix}_cuda_error(void);""",
}


def statuses(prefix: str) -> str:
    lines = [f"  {prefix}{name} = {code}, /* {text} */" for code, (name, text) in enumerate(STATUSES.items())]
    lines[-1] = lines[-1].replace(",", "", 1)  # C++98 allows no comma here
    return "\n".join(["enum {", *lines, "};"])


def _description(parameter: Parameter) -> str:
    if parameter.role == "number":
        return "a number" + ("" if parameter.default is None else f"; Python's default is {parameter.default!r}")
    count = "n elements" if parameter.has_n else "one element"
    forms = {"bool": ", as 0 or 1"} | dict.fromkeys(HALVES, ", as bits")
    forms |= dict.fromkeys(COMPLEX, ", as pairs of a real and an imaginary part")
    return f"{parameter.role}, {count} of {parameter.dtype}{forms.get(parameter.dtype, '')}"


def _declarations(function: Function, devices: list[str]) -> str:
    names = parameter_names((each.name for each in function.parameters), ("n", "device", "stream"))
    lines = [f"{name}: {_description(each)}" for name, each in zip(names, function.parameters, strict=True)]
    comment = "/* " + "\n * ".join(lines) + " */"
    return "\n".join([comment, *(f"{function.prototype(device, names)};" for device in devices)])


def header_of(interface: Interface) -> str:
    prefix, guard = interface.prefix, f"TVMOPS_{interface.prefix}_H"
    targets = ", ".join(target.name for target in interface.targets if target.device == "cpu")
    parts = [
        f"{_RULES}\n#ifndef {guard}\n#define {guard}",
        "#include <stdint.h>",
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        statuses(f"{prefix.upper()}_STATUS_"),
        f"/* What a status means. The text is never null, and is not to be freed. */\n"
        f"const char* {prefix}_status_message(int status);",
        *(_ABOUT[device].format(prefix=prefix, targets=targets) for device in interface.devices),
        *(_declarations(function, interface.devices) for function in interface.functions),
        "#ifdef __cplusplus\n}\n#endif",
        "#endif\n",
    ]
    return "\n\n".join(parts)
