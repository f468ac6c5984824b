// Takes some steps through a mix of two datasets that have an `id` column, and saves its place
// after each. Run it again, on any number of ranks, and it goes on from there.
//
//   example_resume web/ code/ place.json 100
//   RANK=1 WORLD_SIZE=3 example_resume web/ code/ place.json 100
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include <mdsio/dataset.h>

namespace {

constexpr std::uint64_t kGlobalBatch = 24;

std::uint64_t variable(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoull(value);
}

mdsio::Checkpoint load(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return mdsio::Checkpoint::from_json(text.str());
}

// By a rename, so that a kill leaves either the old checkpoint or the new one.
void save(const mdsio::Checkpoint& checkpoint, const std::filesystem::path& path) {
  const std::filesystem::path fresh = path.string() + ".new";
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(fresh);
  file << checkpoint.to_json();
  file.close();
  std::filesystem::rename(fresh, path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: example_resume DATASET DATASET CHECKPOINT STEPS\n";
    return 2;
  }
  const std::filesystem::path place = argv[3];
  mdsio::Dataset data(
      {{.remote = argv[1], .proportion = 0.7}, {.remote = argv[2], .proportion = 0.3}},
      {.batch_size = kGlobalBatch / std::max<std::uint64_t>(variable("WORLD_SIZE", 1), 1),
       .shuffle = true});
  if (data.epoch_size() == 0) throw mdsio::InvalidArgument("the datasets have no samples");

  auto batches = std::filesystem::exists(place) ? data.batches(load(place)) : data.batches(0);
  for (std::uint64_t steps = std::stoull(argv[4]); steps > 0;) {
    const mdsio::Batch* batch = batches.next();
    if (batch == nullptr) {
      batches = data.batches(batches.number() + 1);
      continue;
    }
    std::cout << "epoch " << batches.number() << ':';
    for (const std::int64_t id : (*batch)["id"].values<std::int64_t>()) std::cout << ' ' << id;
    std::cout << '\n' << std::flush;
    if (variable("RANK", 0) == 0) save(batches.checkpoint(), place);
    --steps;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
