// Runs the target that MDSIO_FUZZ_TARGET names, or lists the targets.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "base/text.h"
#include "tests/fuzz/targets.h"

namespace {
const mdsio::fuzz::Target* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("MDSIO_FUZZ_TARGET");
  for (const auto* target : mdsio::fuzz::kTargets) {
    if (name == nullptr) std::cout << target->name << '\n';
    if (name != nullptr && std::string_view(name) == target->name) chosen = target;
  }
  if (chosen == nullptr) {
    if (name != nullptr) std::cerr << "There is no target " << name << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  if (const char* corpus = std::getenv("MDSIO_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen->seeds()) {
      std::ofstream(mdsio::cat(corpus, "/seed", number++), std::ios::binary) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
