# ./run wheel and ./run test-wheel. docs/install.md says what the packages hold.
# shellcheck shell=bash

WHEEL_PYTHONS=(3.10 3.11 3.12 3.13 3.14 3.15)

# build_wheel PYTHON_VERSION
build_wheel() {
  local env=$TOOLS/python-$1 folder=build/wheel-$1
  conda_environment "$env" "python=$1" "python_abi=$1=*_cp${1/./}" pip # Not the free-threaded one.
  install_requirements "$env" scripts/requirements-wheel.txt
  say "Building the wheel for Python $1"
  rm -f "$folder"/*.whl
  # The host's libstdc++ may be as old as GCC 8's, so each module has its own.
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "$env/bin/python" -m pip wheel -v --no-deps --no-build-isolation \
    -w "$folder" -C "build-dir=$folder" -C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -C cmake.define.CMAKE_MODULE_LINKER_FLAGS=-static-libstdc++ . 2>&1 | sed -u '/^  -- /d' >&2
  "$BUILD_ENV/bin/python" scripts/bundle/wheels.py "$folder"/*.whl "$env" dist
}

# run_wheel [PYTHON_VERSION...]
run_wheel() {
  local version
  for version; do
    [[ " ${WHEEL_PYTHONS[*]} " == *" $version "* ]] || {
      say "There is no wheel for Python '$version'. Choose from ${WHEEL_PYTHONS[*]}."
      return 2
    }
  done
  use_packages conda
  install_for_build
  say "Building the commands"
  MDSIO_BUILD_TYPE=Release configure build/commands
  compile build/commands mds mds-merge-index
  "$BUILD_ENV/bin/python" scripts/bundle/commands.py build/commands/bin dist
  for version in "${@:-${WHEEL_PYTHONS[@]}}"; do build_wheel "$version"; done
  say "Done. In dist/:"
  ls -sh1 dist
}

# run_test-wheel [PYTHON_VERSION...]: always with 3.11, whose wheel is tested beside PyTorch.
run_test-wheel() {
  local versions
  mapfile -t versions < <(printf '%s\n' 3.11 "${@:-${WHEEL_PYTHONS[@]}}" | sort -u)
  build _core
  install_packages debootstrap
  (run_wheel "${versions[@]}")
  MDSIO_WHEEL_PYTHONS=${versions[*]} python -m pytest -q tests/python/wheels.py
}
