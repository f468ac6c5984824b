// The fuzzer's targets, on their seeds and on seeded mutations of them.
#include <random>

#include "base/text.h"
#include "index/view_files.h"
#include "tests/cpp/support/support.h"
#include "tests/fuzz/memory_store.h"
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

TEST(FuzzFindings, AViewEntryThatClaimsBillionsOfSamples) {
  MemoryStore store;
  ViewBuilder builder;
  Bitmap bits(9, false);
  bits.set(2);
  builder.add(bits);
  StoredView view;
  builder.finish(store, view);
  const ShardEntry shard{.samples = 9};
  ViewTable table = load_view(store, view, {&shard, 1});
  table.entries[0].bits = UINT32_MAX;
  EXPECT_ERROR(load_bitmap(store, table, 0), CorruptData, "contradicts its size");

  for (const std::uint32_t kept : {0U, UINT32_MAX}) {
    table.entries = {{.covered = UINT32_MAX, .kept = kept}};
    truncate(store, table, 5);
    EXPECT_EQ(load_bitmap(store, table, 0).size(), 5);
    EXPECT_EQ(table.entries[0].kept, kept == 0 ? 0 : 5);
  }
}

}  // namespace
}  // namespace mdsio::fuzz
