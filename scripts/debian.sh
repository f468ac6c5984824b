# Gets the compiler, the libraries and the tests' programs from Debian 12's packages.
# shellcheck shell=bash

DEBIAN_TOOLS=(g++ cmake ninja-build ccache pkg-config python3-dev python3-venv)
DEBIAN_LIBRARIES=(libzstd-dev liblz4-dev zlib1g-dev libbz2-dev libbrotli-dev libsnappy-dev libxxhash-dev
  libssl-dev libboost-dev libcurl4-openssl-dev libpugixml-dev nlohmann-json3-dev libsimdjson-dev
  libcli11-dev libarchive-dev liblzma-dev libsqlite3-dev)
DEBIAN_TEST_LIBRARIES=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev)
DEBIAN_TEST_TOOLS=(git time zstd lz4 default-jre-headless libfuse3-dev fuse3 s3fs)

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

system_install_for_build() {
  if [[ -z $CONDA ]] && ! { is_debian_12 && ((EUID == 0)); }; then
    say "With micromamba, mamba or conda on the PATH, ./run needs neither Debian nor root."
  fi
  install_packages "${DEBIAN_TOOLS[@]}" "${DEBIAN_LIBRARIES[@]}"
  [[ -x $BUILD_ENV/bin/pip ]] || python3 -m venv "$BUILD_ENV"
}

system_install_for_tests() { install_packages "${DEBIAN_TEST_LIBRARIES[@]}" "${DEBIAN_TEST_TOOLS[@]}"; }
