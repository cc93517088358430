# shellcheck shell=bash
# Sourced by the scripts beside it.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Make .venv hold the project with the given extra, at the pinned versions, and put it on PATH.
use_environment() {
  local extra=$1 wanted python
  wanted=$({ pwd && cat pyproject.toml constraints.txt; } | cksum)
  if [[ $(cat ".venv/installed-$extra" 2>/dev/null) != "$wanted" ]]; then
    python=$(find_python) || exit
    echo "Installing Wattshed's dependencies into .venv (once)" >&2
    "$python" -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
      --constraint constraints.txt --editable ".[$extra]"
    echo "$wanted" >".venv/installed-$extra"
  fi
  export PATH=$PWD/.venv/bin:$PATH
}

find_python() {
  local python
  for python in .venv/bin/python "${PYTHON:-python3}" python3.{11..14}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo "Wattshed needs Python 3.11 or later; set PYTHON to its path" >&2
  return 1
}
