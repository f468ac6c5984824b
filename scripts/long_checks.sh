# The checks that take too long for CI: ./run soak, fuzz and sanitize. See docs/testing.md.
# shellcheck shell=bash

SANITIZER_PACKAGES=(clang-22 libclang-rt-22-dev llvm-22)
THREADED_TESTS=(base index model read store upkeep writer)

# Each is a name, a file, and a sed script that takes one safeguard out of that file.
MUTANTS=(
  "the fsync of a file" store/local/durable_file.cpp '/^void write_and_sync/,/^}/{/file.sync();/d}'
  "the fsync after a rename" store/local/durable_file.cpp
  '/^bool replace_durably/,/^}/{/sync_folder(/d}'
  "the fsync of a new name" store/local/durable_file.cpp '/^bool create_durably/,/^}/{/sync_path(/d}'
  "the precondition of a write" store/local/local_store.cpp
  's/current->version != expected/expected.empty()/'
  "the check that a commit id is ours" index/commit.cpp 's/ && entry->id == id//'
  "the search for a commit id" index/commit.cpp 's/entry->id == id/false/'
  "the check that gc has spared a commit's files" index/commit.cpp
  's/if (!has_new_cutoff && !store.local_path({})) return;/if (has_new_cutoff || !files.empty()) return;/'
  "the commit's lock, with a lock on the folder in its place" store/local/local_store.cpp
  's|#include <fcntl.h>|&\n#include <sys/file.h>|
   s|if (needs_lock()) lock.emplace(path);|const File folder(root_, O_RDONLY); ::flock(folder.fd(), LOCK_EX);|'
  "gc's look at the tags" index/needed_files.cpp '/files.merge(of(tag));/d'
  "the check that a revert's files are not being collected" maintain/restorer.cpp
  '/if (!retired.contains(file)) throw/d;/if (!found\[i\]) throw/d'
  "the look past a host's cache" store/local/local_store.cpp '/forget_cached_name(/d'
)

# Shows that the model test can fail: it must notice each mutant, in a copy of the sources.
catch_mutants() (
  copy=$(mktemp -d)
  trap 'rm -rf "$copy"' EXIT
  git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$copy"
  for ((i = 0; i < ${#MUTANTS[@]}; i += 3)); do
    name=${MUTANTS[i]} file=${MUTANTS[i + 1]}
    sed "${MUTANTS[i + 2]}" "$file" >"$copy/$file"
    if cmp -s "$file" "$copy/$file"; then
      say "FAILED: $name is no longer where it was in $file"
      exit 1
    fi
    "$copy/run" build model_test >&2
    output=$(in_memory "$copy/build/bin/model_test" --gtest_fail_fast || true)
    if [[ $output != *"Violation with seed"* ]]; then
      say "FAILED: the model test passes without $name"
      exit 1
    fi
    say "Caught: the removal of $name"
    cp "$file" "$copy/$file"
  done
)

# Builds the commands of release 0.1.0, and shows what they make of today's datasets.
check_first_release() (
  copy=$(mktemp -d)
  trap 'rm -rf "$copy"' EXIT
  git archive c71e8c9 | tar -x -C "$copy"
  cmake -S "$copy" -B "$copy/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None >/dev/null
  compile "$copy/build" mds
  MDSIO_FIRST_RELEASE=$copy/build/bin/mds python -m pytest -q tests/python/first_release.py
)

# The model test brings its own disk, so its files may as well be in memory.
in_memory() { if [[ -w /dev/shm ]]; then TMPDIR=/dev/shm "$@"; else "$@"; fi; }

# run_soak [FAULTS]
run_soak() {
  build model_test _core mds
  # This one only waits, so it runs beside the rest.
  MDSIO_OUTAGE=300 python -m pytest -q tests/python/test_outages.py -k outlasts_an_outage &
  local outage=$!
  catch_mutants
  # The program's tests run side by side. Two strike 4/9 of the faults each, and the third 1/9.
  printf '%s\n' 0 1 2 | MDSIO_MODEL_FAULTS=$(((4 * ${1:-100000} + 8) / 9)) GTEST_TOTAL_SHARDS=3 \
    in_memory xargs -P 3 -I {} env GTEST_SHARD_INDEX={} build/bin/model_test --gtest_brief=1
  say "Release 0.1.0 beside tags, views and added columns"
  check_first_release
  say "1,000 forks during HTTPS reads"
  MDSIO_FORKS=1000 python -m pytest -q tests/python/test_processes.py -k forks
  say "An outage of five minutes"
  wait "$outage"
}

# build_sanitized FOLDER SANITIZERS TARGET...
build_sanitized() {
  install_for_build
  install_packages "${DEBIAN_TEST_LIBRARIES[@]}" "${SANITIZER_PACKAGES[@]}"
  configure "$1" -DCMAKE_CXX_COMPILER=clang++-22 -DMDSIO_DEVELOP=ON "-DMDSIO_SANITIZE=$2" \
    "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -g1 -w"
  compile "$1" "${@:3}"
}

# The fuzzer and the tests share these objects.
build_address() { build_sanitized build/address address,undefined,fuzzer-no-link "$@"; }

# run_sanitize [address | thread] [TEST...]
run_sanitize() {
  local kind=${1:-} tests=("${@:2}") test
  case $kind in
    "")
      run_sanitize address
      run_sanitize thread
      return
      ;;
    address)
      ((${#tests[@]})) || mapfile -t tests < <(cpp_tests)
      build_address "${tests[@]/%/_test}"
      ;;
    thread)
      ((${#tests[@]})) || tests=("${THREADED_TESTS[@]}")
      build_sanitized build/thread thread "${tests[@]/%/_test}"
      ;;
    *) say "Choose address or thread" && return 2 ;;
  esac
  for test in "${tests[@]}"; do
    say "$test under the $kind sanitizer"
    # The executor's idle threads, and libzstd's workers that they own, outlive main() by design.
    TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:report_thread_leaks=0 \
      UBSAN_OPTIONS=print_stacktrace=1 RC_PARAMS=seed=1 "build/$kind/bin/${test}_test" --gtest_brief=1
  done
}

# run_fuzz [SECONDS] [TARGET...]
run_fuzz() {
  local seconds=${1:-180} targets=("${@:2}") target
  build_address fuzz
  ((${#targets[@]})) || mapfile -t targets < <(build/address/bin/fuzz)
  for target in "${targets[@]}"; do
    say "Fuzzing $target for $seconds seconds"
    mkdir -p "build/corpus/$target"
    MDSIO_FUZZ_TARGET=$target MDSIO_FUZZ_CORPUS=build/corpus/$target build/address/bin/fuzz \
      "build/corpus/$target" -max_total_time="$seconds" -max_len=8192 -timeout=20 \
      -malloc_limit_mb=512 -verbosity=0 -print_final_stats=1 -artifact_prefix="build/$target-"
  done
}
