#!/usr/bin/env bash
# Sets up mpieof in .venv, with an MPI of its own, on a machine that has only Python.
#   launch/local.sh demo [DIRECTORY]     analyse a made-up field under mpirun
#   launch/local.sh test [PYTEST ARGS]   run the tests on 4 ranks
#   launch/local.sh lint                 run ruff, mypy and import-linter
#   launch/local.sh bench [ARGS]         time mpieof beside other tools
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# Installs the package with some extras, unless that was done since setup.cfg last changed.
install() {
  if [[ ! $venv/installed-$1 -nt $root/setup.cfg ]]; then
    echo "Installing mpieof[$1] in $venv" >&2
    [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --editable ".[$1]")
    touch "$venv/installed-$1"
  fi
  export PATH=$venv/bin:$PATH
}

command=${1:-}
shift || true
case $command in
  demo)
    install mpich
    [[ $# -gt 0 ]] || set -- --overwrite "$root/mpieof-demo"  # only its own files may be replaced
    exec mpirun -n 4 python -m mpieof demo "$@" ;;
  test)
    install mpich,test
    cd "$root"
    exec mpirun -n 4 pytest "$@" ;;
  lint)
    venv=$root/.venv-lint  # so that its older NumPy is not the one tested
    install mpich,test,lint
    cd "$root"
    ruff check
    ruff format --check
    mypy
    lint-imports ;;
  bench)
    install mpich,bench
    exec python "$root/bench/run.py" "$@" ;;
  *)
    sed -n '2,6s/^# //p' "${BASH_SOURCE[0]}" >&2
    exit 2 ;;
esac
