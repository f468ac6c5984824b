# Gets the compiler, the libraries and the tests' programs from conda-forge: on any Linux, and
# without root. What is built with them runs with glibc 2.28, so the wheels use them too.
# shellcheck shell=bash

CONDA=$(command -v "${MAMBA_EXE:-micromamba}" micromamba mamba conda | head -n 1 || true)
CONDA_TOOLCHAIN=$TOOLS/conda-env
CONDA_PROGRAMS=$TOOLS/conda-programs

CONDA_TOOLS=(python=3.11 pip gxx=14 "sysroot_linux-$(uname -m | sed s/x86_//)=2.28" cmake ninja ccache
  pkg-config auditwheel 'patchelf>=0.19' wheel)
# The other build of libarchive links LZO, which is under the GPL.
CONDA_LIBRARIES=(zstd lz4-c zlib bzip2 brotli snappy xxhash openssl=3 libboost-headers libcurl pugixml
  nlohmann_json simdjson cli11 'libarchive=*=lgpl*' liblzma-devel libsqlite libiconv)
CONDA_TEST_LIBRARIES=(gtest gmock rapidcheck benchmark libfuse3)
CONDA_TEST_TOOLS=(git time openjdk=21 nodejs=20 s3fs-fuse)

# Under its own --quiet, micromamba fails without a word.
conda_quietly() {
  local output
  output=$("$CONDA" "$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

# [PINNED=RULE] conda_environment FOLDER PACKAGE...: does nothing while the packages stay the same.
conda_environment() {
  local folder=$1 wanted="${*:2} ${PINNED:-}" options=(-y -p "$1" --override-channels -c conda-forge)
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$wanted" ]] || return 0
  if [[ -z $CONDA ]]; then
    say "This needs conda-forge's packages. Put micromamba, mamba or conda on the PATH."
    return 1
  fi
  say "Installing ${*:2}"
  rm -rf "$folder"
  conda_quietly create "${options[@]}" || return
  echo "${PINNED:-}" >"$folder/conda-meta/pinned"
  conda_quietly install "${options[@]}" "${@:2}" || return
  echo "$wanted" >"$folder/.packages"
}

conda_activate() {
  BUILD_ENV=$CONDA_TOOLCHAIN
  export PATH=$BUILD_ENV/bin:$CONDA_PROGRAMS/bin:$PATH CXX=$BUILD_ENV/bin/g++ CMAKE_PREFIX_PATH=$BUILD_ENV
  export JAVA_HOME=$CONDA_PROGRAMS/lib/jvm
  # Those of the user's own environment would mix its libraries with these.
  unset CPPFLAGS CXXFLAGS LDFLAGS CMAKE_ARGS PKG_CONFIG_PATH LD_LIBRARY_PATH
}

# Some builds of libcurl, libxml2 and SQLite link ICU, which would add 40 MB to each wheel.
conda_install_for_build() {
  PINNED='icu<0' conda_environment "$CONDA_TOOLCHAIN" \
    "${CONDA_TOOLS[@]}" "${CONDA_LIBRARIES[@]}" "${CONDA_TEST_LIBRARIES[@]}"
}

conda_install_for_tests() { conda_environment "$CONDA_PROGRAMS" "${CONDA_TEST_TOOLS[@]}"; }
