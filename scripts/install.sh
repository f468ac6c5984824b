# Installs what ./run needs: Debian packages on the system, and all else below $TOOLS.
# shellcheck shell=bash

BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config python3-dev python3-venv
  libzstd-dev liblz4-dev zlib1g-dev libbz2-dev libbrotli-dev libsnappy-dev libxxhash-dev libssl-dev
  libboost-dev libcurl4-openssl-dev libpugixml-dev nlohmann-json3-dev libsimdjson-dev libcli11-dev
  libarchive-dev liblzma-dev libsqlite3-dev)
TEST_PACKAGES=(git libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev dict-gcide time zstd lz4
  default-jre-headless libfuse3-dev fuse3 s3fs)
LINT_PACKAGES=(clang-22 clang-format-22 clang-tidy-22)
COMPOSER_VERSION=0.32.1

say() { echo "== $*" >&2; }
is_debian_12() { grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; }

# Elsewhere than on Debian 12 this lists the packages, and the build then names what it lacks.
install_packages() {
  local missing=() package
  for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! is_debian_12; then
    say "This is not Debian 12. Install your system's equivalents of: ${missing[*]}"
    return 0
  fi
  local root=()
  ((EUID == 0)) || root=(sudo)
  say "Installing ${missing[*]}"
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_requirements ENV FILE: does nothing while the requirements stay the same.
install_requirements() {
  local wanted
  wanted=$(cat scripts/requirements-build.txt "$2" | sha256sum)
  [[ $(cat "$1/.requirements" 2>/dev/null) != "$wanted" ]] || return 0
  say "Installing $2"
  "$1/bin/python" -m pip install -q -r "$2"
  echo "$wanted" >"$1/.requirements"
}

install_for_build() {
  install_packages "${BUILD_PACKAGES[@]}"
  [[ -x $BUILD_ENV/bin/pip ]] || python3 -m venv "$BUILD_ENV"
  install_requirements "$BUILD_ENV" scripts/requirements-build.txt
}

# PyTorch from PyPI is several GB, so conda-forge's CPU build is used where micromamba is at hand.
install_for_tests() {
  install_for_build
  install_packages "${TEST_PACKAGES[@]}"
  if [[ ! -x $TEST_ENV/bin/pip ]]; then
    if command -v micromamba >/dev/null; then
      say "Installing PyTorch"
      local version
      version=$("$BUILD_ENV/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
      micromamba create -y -q -p "$TEST_ENV" -c conda-forge \
        "python=$version" pip pytorch-cpu 'torchvision=*=cpu*' 'numpy<2.2'
    else
      "$BUILD_ENV/bin/python" -m venv "$TEST_ENV"
    fi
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
  [[ -x $TOOLS/peers-env/bin/pip ]] || "$BUILD_ENV/bin/python" -m venv "$TOOLS/peers-env"
  install_requirements "$TOOLS/peers-env" scripts/requirements-peers.txt
}

install_for_lint() {
  install_for_tests
  install_packages "${LINT_PACKAGES[@]}"
}
