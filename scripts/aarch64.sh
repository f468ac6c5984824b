# ./run aarch64: the C++ tests, cross-compiled with Debian 12's packages and run under qemu-user.
# shellcheck shell=bash

ARM_ROOT=$TOOLS/aarch64
# These start threads in a child whose parent's threads are running, which qemu-user cannot do.
NOT_EMULATED=Fork.AChildHasAnExecutorOfItsOwn:Shards.AChildOfAForkReadsWhileItsParentsThreadsRun

# The arm64 libraries are unpacked into a folder, so that the system stays of one architecture.
install_for_aarch64() {
  use_packages system
  install_packages "${DEBIAN_TOOLS[@]}" g++-aarch64-linux-gnu qemu-user
  local wanted=("${DEBIAN_LIBRARIES[@]}" "${DEBIAN_TEST_LIBRARIES[@]}") state=$ARM_ROOT/apt package link
  [[ $(cat "$ARM_ROOT/.packages" 2>/dev/null) != "${wanted[*]}" ]] || return 0
  say "Unpacking the libraries for arm64"
  rm -rf "$ARM_ROOT"
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${wanted[@]}" >/dev/null
  for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$ARM_ROOT"; done
  rm -rf "$state"
  find "$ARM_ROOT" -type l -lname '/*' | while read -r link; do
    ln -sfn "$ARM_ROOT$(readlink "$link")" "$link"
  done
  sed -i "s|\"/usr|\"$ARM_ROOT/usr|g" "$ARM_ROOT"/usr/lib/*/cmake/Snappy/*.cmake # Its paths are absolute.
  echo "${wanted[*]}" >"$ARM_ROOT/.packages"
}

# run_aarch64 [TEST...]
run_aarch64() {
  local tests=("$@") test page
  ((${#tests[@]})) || mapfile -t tests < <(cpp_tests)
  install_for_aarch64
  export PKG_CONFIG_SYSROOT_DIR=$ARM_ROOT PKG_CONFIG_LIBDIR=$ARM_ROOT/usr/lib/aarch64-linux-gnu/pkgconfig:$ARM_ROOT/usr/share/pkgconfig
  configure build/aarch64 -DMDSIO_DEVELOP=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ "-DCMAKE_SYSROOT=$ARM_ROOT"
  compile build/aarch64 "${tests[@]/%/_test}"
  # Arm kernels are built with pages of 4 KiB or, as on NVIDIA's Grace, of 64 KiB.
  for page in 4096 65536; do
    say "With pages of $page bytes"
    printf 'build/aarch64/bin/%s_test\n' "${tests[@]}" |
      RC_PARAMS=seed=1 MDSIO_EMULATED=1 GTEST_FILTER=-$NOT_EMULATED xargs -P "$(nproc)" -I {} \
        qemu-aarch64 -L "$ARM_ROOT" -p "$page" {} --gtest_brief=1
  done
}
