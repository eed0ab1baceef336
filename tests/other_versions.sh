#!/usr/bin/env bash
# `./run newest` and `./run oldest`: the binding and graph tests, in a new environment, on the modules that are built.
set -euo pipefail
cd "$(dirname "$0")/.."
age=$1 environment=.venv-$1

# uv finds or fetches the Python, and can resolve to the oldest versions.
if [ ! -x .venv-uv/bin/uv ]; then
    python3 -m venv .venv-uv
    .venv-uv/bin/python -m pip install --quiet uv
fi
make_environment() {
    local pyenv
    pyenv=$(printf ':%s' "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin) # its shims hide all but the active one
    PATH=$PATH$pyenv .venv-uv/bin/uv venv --quiet --clear --no-project --python "${PYTHON:-$1}" "$environment"
}
install() {
    HATCH_BUILD_NO_HOOKS=true .venv-uv/bin/uv pip install --quiet --python "$environment" "$@"
}
python() {
    "$environment/bin/python" "$@"
}

if [ "$age" = oldest ]; then
    make_environment 3.11
    install --resolution lowest-direct --requirements pyproject.toml --extra={torch,jax,dask,pandas,xarray}
    install setuptools # which Inductor needs, and PyTorch 2.10 does not ask for
else
    make_environment '>=3.13'
    install numpy torch jax
fi
# Named again, so that no other requirement can move them unnoticed.
read -ra chosen < <(python -c 'from importlib.metadata import version
print(*(f"{name}=={version(name)}" for name in ("numpy", "torch", "jax")))')
echo "$(python --version), ${chosen[*]}" >&2
install --editable '.[test]' "${chosen[@]}"
# The compiler pins apache-tvm-ffi, so these two are for tests/other_ffi.py, which runs without it.
install --no-deps --target "$environment/ffi/oldest" apache-tvm-ffi==0.1.11
install --no-deps --target "$environment/ffi/newest" 'apache-tvm-ffi<0.2'

python -m tvmops info >/dev/null 2>&1 || python -m tvmops build --target cpu --output tvmops/_modules
# Numba is left out, because it does not yet allow the newest NumPy.
python -m pytest --ignore tests/interop/test_numba.py tests/other_ffi.py tests/{interop,graph} tests/api/test_{arrays,export,graph*,integers,jit,sums,transforms}.py \
    tests/runtime/test_process.py tests/compiler/test_xla_handler.py "${@:2}"
