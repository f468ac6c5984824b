#include "index/history.h"

#include "index/index_json.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

class History : public ::testing::Test {
 protected:
  // Commit r leaves r * r samples.
  void commit_up_to(std::uint64_t revision, const std::string& lineage) {
    index.state.lineage = lineage;
    while (index.state.revision < revision) {
      ++index.state.revision;
      index.shards = {{.samples = index.state.revision * index.state.revision}};
      log_commit(index, "id", "append");
    }
  }
  DatasetVersion version(std::uint64_t revision) const {
    return version_of_revision(*Location("/data").open(), index, revision);
  }

  Index index;
};

TEST_F(History, KnowsEveryRevisionWhoseLineageIsKept) {
  commit_up_to(300, "old");
  index.state.retired = {{.file = "index.300.0123456789ab.old", .lineage = "old"}};
  commit_up_to(1700, "new");
  index.shards.clear();
  Buffer text;
  text.append(serialize_index(index));
  index = parse_index(text, "index.json");
  ASSERT_EQ(index.state.log.size(), 1000);
  for (std::uint64_t revision = 1; revision < 1700; ++revision) {
    ASSERT_EQ(version(revision),
              (DatasetVersion{revision <= 300 ? "old" : "new", revision * revision}));
  }
  index.state.retired.clear();
  commit_up_to(1701, "new");
  EXPECT_ERROR(version(300), InvalidArgument, "no revision 300; the log has 301 to 1701");
}

TEST_F(History, DamageIsAnErrorAndNotAnotherRevision) {
  commit_up_to(1003, "one");
  for (const char* added : {"1 3", "1 x 5 ", "1 3 6 ", ""}) {
    index.state.history.at(0).added = added;
    EXPECT_ERROR(version(3), CorruptData, "history is damaged");
  }
}

}  // namespace
}  // namespace mdsio::test
