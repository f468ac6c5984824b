#include "cli/commands.h"

namespace mdsio::cli {

int run_mds(const std::vector<std::string>& args, const ArrowHooks& arrow) {
  return run_program(
      "mds", "Writes, reads and looks after datasets in the MDS format.", args, [&](Command mds) {
        mds.example(
            "mds append s3://bucket/corpus incoming/\nmds cat s3://bucket/corpus --limit 3");
        add_append(mds, arrow);
        add_cat(mds);
        add_info(mds);
        add_log(mds);
        add_verify(mds);
        add_gc(mds);
        add_partition(mds, arrow);
        add_reindex(mds);
        add_compact(mds);
        add_delete(mds);
        add_export(mds, arrow);
        add_stats(mds, arrow);
        add_bench(mds);
      });
}

}  // namespace mdsio::cli
