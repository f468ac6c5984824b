// An ingestion job: adds the lines of a file to a dataset, once, however often it is run or killed.
//
//   example_ingest DATASET DELIVERY.txt
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include <mdsio/writer.h>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: example_ingest DATASET DELIVERY.txt");
  const std::string name = std::filesystem::path(argv[2]).filename();
  std::ifstream file(argv[2]);
  if (!file) throw std::invalid_argument("cannot open " + name);

  mdsio::Writer writer(
      argv[1],
      {.columns = {{"source", "str"}, {"text", "str"}}, .compression = "zstd", .job = name});
  std::uint64_t seen = 0;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && ++seen > writer.resume_from())
      writer.write({{"source", name}, {"text", line}});
  }
  writer.finish();
  std::cout << "added " << writer.samples() << " samples\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
