// Writes, reads and batches from C++, with no Python.
//
//   bench_native SCRATCH_FOLDER NAME=DATASET…
#include <benchmark/benchmark.h>

#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include <mdsio/dataset.h>
#include <mdsio/index.h>
#include <mdsio/writer.h>

namespace {

using Work = std::uint64_t (*)(const std::string& dataset, const std::string& scratch,
                               benchmark::State& state);

const mdsio::DatasetOptions kShuffled{.batch_size = 256, .shuffle = true};

// Each job returns the sum of the ids that it saw.

std::uint64_t write(const std::string& dataset, const std::string& scratch,
                    benchmark::State& state) {
  state.PauseTiming();
  std::filesystem::remove_all(scratch);
  const mdsio::ShardConfig config = *mdsio::read_index(dataset).shards.at(0).config;
  std::vector<mdsio::Sample> samples;
  std::vector<mdsio::Value> values;
  for (const mdsio::Sample& sample : mdsio::Dataset(dataset, {.batch_size = 256}).epoch(0)) {
    samples.push_back(sample);
    for (const mdsio::Column& column : config.schema) {
      values.emplace_back(mdsio::Encoded{sample.encoded(column.name)});
    }
  }
  state.ResumeTiming();

  mdsio::Writer writer(scratch,
                       {.columns = config.schema.to_columns(), .compression = config.compression});
  for (std::size_t at = 0; at < values.size(); at += config.schema.size()) {
    writer.write_row({&values[at], config.schema.size()});
  }
  writer.finish();

  state.PauseTiming();
  samples.clear();
  std::uint64_t sum = 0;
  for (const mdsio::Sample& sample : mdsio::Dataset(scratch, {.batch_size = 256}).epoch(0)) {
    sum += sample.get<std::uint64_t>("id");
  }
  state.ResumeTiming();
  return sum;
}

std::uint64_t read(const std::string& dataset, const std::string& /*scratch*/,
                   benchmark::State& /*state*/) {
  std::uint64_t sum = 0;
  for (const mdsio::Sample& sample : mdsio::Dataset(dataset, kShuffled).epoch(0)) {
    sum += sample.get<std::uint64_t>("id");
    for (std::size_t page = 0; page < sample.bytes().size(); page += 4096) {
      benchmark::DoNotOptimize(sample.bytes()[page] + 0);
    }
  }
  return sum;
}

std::uint64_t batches(const std::string& dataset, const std::string& /*scratch*/,
                      benchmark::State& /*state*/) {
  std::uint64_t sum = 0;
  for (const mdsio::Batch& batch : mdsio::Dataset(dataset, kShuffled).batches(0)) {
    for (const std::int64_t id : batch["id"].values<std::int64_t>()) sum += id;
  }
  return sum;
}

void measure(benchmark::State& state, Work work, const std::string& dataset,
             const std::string& scratch) {
  const std::uint64_t samples = mdsio::read_index(dataset).samples();
  while (state.KeepRunning()) {
    if (work(dataset, scratch, state) != samples * (samples - 1) / 2) {
      throw mdsio::Error(dataset + ": the ids are wrong");
    }
  }
  state.SetItemsProcessed(static_cast<std::int64_t>(samples * state.iterations()));
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 3) {
    std::cerr << "usage: bench_native SCRATCH_FOLDER NAME=DATASET...\n";
    return 2;
  }
  const std::pair<std::string, Work> jobs[] = {
      {"write/", write}, {"read/", read}, {"batches/", batches}};
  for (const auto& [job, work] : jobs) {
    for (const std::string& argument : std::vector<std::string>(argv + 2, argv + argc)) {
      const std::size_t equals = argument.find('=');
      benchmark::RegisterBenchmark((job + argument.substr(0, equals)).c_str(), measure, work,
                                   argument.substr(equals + 1), std::string(argv[1]))
          ->UseRealTime()
          ->Iterations(3)
          ->Unit(benchmark::kMillisecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
