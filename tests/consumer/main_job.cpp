// Writes, appends, merges and streams in the working folder, and prints the ids.
#include <iostream>

#include <mdsio/dataset.h>
#include <mdsio/merge.h>
#include <mdsio/writer.h>

int main() {
  int id = 0;
  for (const char* part : {"all/a", "all/a", "all/b"}) {
    mdsio::Writer writer(
        part, {.columns = {{"id", "int"}}, .compression = "zstd", .mode = mdsio::Mode::kAppend});
    for (int i = 0; i < 100; ++i) writer.write({{"id", id++}});
    writer.finish();
  }
  mdsio::merge_index("all");
  const mdsio::Dataset data({{.local = "all"}}, {.batch_size = 10, .shuffle = true});
  for (const mdsio::Sample& sample : data.epoch(0)) std::cout << sample.get<int>("id") << '\n';
}
