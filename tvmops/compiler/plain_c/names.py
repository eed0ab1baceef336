"""Makes users' names into identifiers that are valid in C and C++."""

import re
from collections.abc import Iterable

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
"""
_MACROS = "I complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())
# What may be a macro, such as NAN or M_PI, or one of the languages' own types.
_LOOKS_RESERVED = re.compile(r"[A-Z][A-Z0-9]*[A-Z_]\w*|(u?int|w?char)\w*_t")
_STEM = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")
_SYSTEM_STEMS = ("c", "cuda", "features", "stdint")  # these files would hide ones that the library itself needs


def spelled(name: str) -> str:
    """With any character that an identifier cannot have written as its code: é is u00e9."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):04x}", name)


def prefix_of(stem: str) -> str:
    """What starts every name in a library whose files are `stem`.h and lib`stem`.so."""
    if not _STEM.fullmatch(stem):
        raise ValueError(
            f"the path's last part starts each C name, so it must be an ASCII letter followed by letters, digits, "
            f"_, - or ., not {stem!r}"
        )
    if stem.endswith((".h", ".so")):
        raise ValueError(f"give a path with no ending, not {stem!r}: out/model writes out/model.h and out/libmodel.so")
    if stem in _SYSTEM_STEMS:
        raise ValueError(f"{stem}.h or lib{stem}.so would hide the system's own; choose another name than {stem!r}")
    return re.sub(r"[.-]", "_", stem)


def parameter_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """All different. A name that is reserved or taken gets an underscore at its end."""
    names, used = [], {*_RESERVED, *taken}
    for name in map(spelled, wanted):
        name = f"arg{name}" if name.startswith("_") else name + "_" * bool(_LOOKS_RESERVED.fullmatch(name))
        while name in used:
            name += "_"
        used.add(name)
        names.append(name)
    return names
