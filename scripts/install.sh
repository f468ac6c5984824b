# Installs what ./run needs. All but the system's packages goes below $TOOLS.
# shellcheck shell=bash

LINT_PACKAGES=(clang-22 clang-format-22 clang-tidy-22)
COMPOSER_VERSION=0.32.1

say() { echo "== $*" >&2; }

source scripts/debian.sh
source scripts/conda.sh

# use_packages system | conda: where the compiler and the libraries come from.
use_packages() {
  PACKAGES=$1
  case $PACKAGES in
    system) BUILD_ENV=$TOOLS/build-env ;;
    conda) conda_activate ;;
    *) say "MDSIO_PACKAGES is '$PACKAGES'. Choose system or conda." && exit 2 ;;
  esac
}

default_packages() {
  if [[ -z $CONDA ]] || { is_debian_12 && ((EUID == 0)); }; then echo system; else echo conda; fi
}

# install_requirements ENV FILE: does nothing while the requirements stay the same.
install_requirements() {
  local wanted
  wanted=$(cat scripts/requirements-build.txt "$2" | sha256sum)
  [[ $(cat "$1/.requirements" 2>/dev/null) != "$wanted" ]] || return 0
  say "Installing $2"
  "$1/bin/python" -m pip install -q --root-user-action=ignore -r "$2"
  echo "$wanted" >"$1/.requirements"
}

install_for_build() {
  "${PACKAGES}_install_for_build"
  install_requirements "$BUILD_ENV" scripts/requirements-build.txt
}

# PyTorch from PyPI is several GB, so conda-forge's CPU build is used where it can be had.
install_for_tests() {
  install_for_build
  "${PACKAGES}_install_for_tests"
  if [[ -n $CONDA ]]; then
    local version
    version=$("$BUILD_ENV/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    [[ -x $TEST_ENV/bin/pip ]] ||
      conda_environment "$TEST_ENV" "python=$version" pip pytorch-cpu 'torchvision=*=cpu*' 'numpy<2.2'
  else
    [[ -x $TEST_ENV/bin/pip ]] || "$BUILD_ENV/bin/python" -m venv "$TEST_ENV"
  fi
  install_requirements "$TEST_ENV" scripts/requirements-test.txt
  [[ -n $(compgen -G "$TEST_ENV/lib/*/site-packages/mosaicml-$COMPOSER_VERSION.dist-info") ]] ||
    "$TEST_ENV/bin/python" -m pip install -q --no-deps "mosaicml==$COMPOSER_VERSION"
  # For the test of examples/pretrain.py.
  [[ -f $TOOLS/gpt2/tokenizer.json ]] || "$TEST_ENV/bin/python" -c 'import sys, huggingface_hub as hub
hub.hf_hub_download("openai-community/gpt2", "tokenizer.json", local_dir=sys.argv[1])' "$TOOLS/gpt2"
  install_servers
}

# The columnar peers need other versions of some packages than the trainers do.
install_for_bench() {
  install_packages dict-gcide
  [[ -x $TOOLS/peers-env/bin/pip ]] || "$BUILD_ENV/bin/python" -m venv "$TOOLS/peers-env"
  install_requirements "$TOOLS/peers-env" scripts/requirements-peers.txt
}

install_for_lint() {
  install_for_tests
  install_packages "${LINT_PACKAGES[@]}"
}
