// Streams a shuffled mix of two datasets that have a `text` column, 70% to 30%.
//
//   example_read_mix s3://bucket/web code/
#include <iostream>

#include <mdsio/dataset.h>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: example_read_mix DATASET DATASET\n";
    return 2;
  }
  const mdsio::Dataset data(
      {{.remote = argv[1], .proportion = 0.7}, {.remote = argv[2], .proportion = 0.3}},
      {.batch_size = 32, .shuffle = true});

  std::size_t samples = 0;
  std::size_t bytes = 0;
  for (const mdsio::Sample& sample : data.epoch(0)) {
    const auto text = sample.get<std::string_view>("text");
    if (++samples <= 5) std::cout << text.substr(0, 60) << '\n';
    bytes += text.size();
  }
  std::cout << samples << " samples, " << bytes << " bytes of text\n";
} catch (const mdsio::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
