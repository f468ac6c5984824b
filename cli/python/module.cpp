// mdsio._cli, the extension module behind the Python package's console scripts. It links its own
// copy of the library, and shares no state with mdsio._core.
#include "cli/programs.h"
#include "python/src/host.h"
#include "python/src/tables.h"

NB_MODULE(_cli, module) {
  using namespace mdsio;
  using namespace mdsio::python;
  bind_host(module);
  module.def("run_mds", [](const nb::list& arguments) {
    const std::vector<std::string> args = to_locations(arguments);
    const ReleasedGil released;
    return cli::run_mds(args, {.read_table = read_table, .write_parquet = write_parquet});
  });
  module.def("run_merge_index", [](const nb::list& arguments) {
    const std::vector<std::string> args = to_locations(arguments);
    const ReleasedGil released;
    return cli::run_merge_index(args);
  });
}
