#include "cli/programs.h"
#include "python/src/host.h"
#include "python/src/tables.h"

namespace mdsio::python {
namespace {

int run_mds(const std::vector<std::string>& args) {
  return cli::run_mds(args, {.read_table = read_table, .write_parquet = write_parquet});
}

template <int (*Program)(const std::vector<std::string>&)>
int run(const nb::list& arguments) {
  std::vector<std::string> args;
  for (const nb::handle argument : arguments) args.push_back(to_location(argument));
  const nb::gil_scoped_release released;
  return Program(args);
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("run_mds", run<run_mds>);
  module.def("run_merge_index", run<cli::run_merge_index>);
}

}  // namespace mdsio::python
