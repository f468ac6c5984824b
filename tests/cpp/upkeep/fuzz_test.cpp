// The fuzzer's targets, on their seeds and on seeded mutations of them.
#include <random>

#include "base/text.h"
#include "tests/cpp/support/support.h"
#include "tests/fuzz/targets.h"

namespace mdsio::fuzz {
namespace {

std::string mutate(std::string input, std::mt19937& random) {
  const std::size_t at = random() % input.size();
  switch (random() % 3) {
    case 0:
      return input.erase(at, 1 + random() % 4);
    case 1:
      return input.insert(at, input.substr(random() % input.size(), 1 + random() % 8));
    default:
      input[at] = static_cast<char>(input[at] ^ 1 << random() % 8);
      return input;
  }
}

TEST(FuzzTargets, FindNothingNearTheirSeeds) {
  std::mt19937 random(1);
  for (const Target* target : kTargets) {
    for (const std::string& seed : target->seeds()) {
      for (int i = 0; i < 200; ++i) {
        const std::string input = i == 0 ? seed : mutate(seed, random);
        ASSERT_NO_THROW(target->run(input)) << target->name << ": " << printable(input);
      }
    }
  }
}

}  // namespace
}  // namespace mdsio::fuzz
