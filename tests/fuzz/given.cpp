// Fuzz targets for user input: records, JSON values, and checkpoints.
#include <mdsio/dataset.h>
#include <mdsio/index.h>
#include <mdsio/warning.h>
#include <mdsio/writer.h>

#include "base/json_text.h"
#include "base/random.h"
#include "base/text.h"
#include "export/json_column.h"
#include "ingest/row_parser.h"
#include "ingest/row_reader.h"
#include "ingest/sniff.h"
#include "tests/fuzz/targets.h"

namespace mdsio::fuzz {
namespace {

using namespace std::string_literals;

void describe_row(records::RowParser& parser, Bytes row, records::Syntax syntax, std::string& out) {
  const auto members = parser.parse(row, syntax);
  for (std::size_t i = 0; i < members.size(); ++i) {
    require(find_invalid_utf8(members[i].key) == Bytes::npos, "a key is UTF-8");
    const Bytes json = parser.json(i);
    require(!find_json_error(json), "a value is JSON");
    out += cat(members[i].key, '=', json, ' ');
    if (const records::Numbers* numbers = parser.numbers(i)) {
      std::size_t count = 1;
      for (const std::uint64_t size : numbers->shape) count *= size;
      require(count == numbers->values.size(), "a list of numbers fits its shape");
    }
  }
}

// Describes all rows of `input` when it arrives `chunk` bytes at a time. Nothing if it is refused.
std::optional<std::string> read_rows(Bytes input, InputFormat format, std::size_t chunk) {
  static records::RowParser parser;
  std::string out;
  records::RowReader reader("input", format, true, [&](records::RowGroup& group) {
    for (const records::Row& row : group.rows) {
      try {
        describe_row(parser, group[row], group.syntax, out);
      } catch (const records::BadRow& bad) {
        require(!find_json_error(bad.to_json("input", group, row)), "a reject is JSON");
        out += bad.describe("input", group, row);
      }
      out += '\n';
    }
  });
  const bool refused = refuses<Error>([&] {
    for (std::size_t at = 0; at < input.size(); at += chunk) {
      reader.write(input.substr(at, chunk));
    }
    reader.finish({});
  });
  return refused ? std::nullopt : std::optional(out);
}

void run_records(Bytes input) {
  const auto format = static_cast<InputFormat>(take_choice(input, 4));
  const std::size_t chunk = 1 + take_choice(input, 64);
  // Sometimes more than the reader buffers to detect the format.
  const std::string text =
      cat(take_choice(input, 64) == 1 ? std::string(records::kSniffBytes, ' ') : "", input);
  require(read_rows(text, format, text.size()) == read_rows(text, format, chunk * chunk),
          "how the bytes arrive does not matter");
}

std::vector<std::string> record_seeds() {
  std::vector<std::string> seeds = {
      "\xEF\xBB\xBF{\"a\": 1, \"b\": \"\\u00e9\\ud83d\\ude00\"}\r\n\n{\"b\": null, \"a\": 1e400}",
      "[{\"a\": [[1, 2.5], [NaN, -Infinity]]},\n {\"a\": {\"b\": 123456789012345678901}}]",
      "{\n \"a\": true\n}{\"a\": []}",
      "\xFF\xFE{\0\"\0a\0\"\0:\0001\0}\0\n\0"s,
      "plain text\nin lines\n",
      "a,b\n1,2\n"};
  for (std::string& seed : seeds) seed.insert(0, "\0\1\0"s);
  return seeds;
}

void check_lengths(const OutColumn& column) {
  for (const OutColumn& child : column.children) {
    const bool is_list = column.kind == OutColumn::Kind::kList;
    require(child.length == (is_list ? column.offsets.back() : column.length),
            "a child has a value for each that its parent counts");
    check_lengths(child);
  }
  if (column.kind == OutColumn::Kind::kText) {
    require(find_invalid_utf8(column.data) == Bytes::npos, "text is UTF-8");
  }
}

// One value a line.
void run_json_column(Bytes input) {
  std::vector<Bytes> values;
  for (std::size_t at = 0, end = 0; end != Bytes::npos; at = end + 1) {
    end = input.find('\n', at);
    const Bytes line = input.substr(at, end - at);
    if (!find_json_error(line)) values.push_back(line);
  }
  OutColumn column;
  for (const Bytes value : values) widen_for_json(column, value);
  for (const Bytes value : values) {
    require(!widen_for_json(column, value), "one pass is enough");
    add_json(column, value);
  }
  require(column.length == std::ssize(values), "each value is one row");
  check_lengths(column);
}

std::vector<std::string> json_column_seeds() {
  return {"{\"a\": [1, null], \"b\": \"\\ud83d\\ude00\\n\"}\nnull\n{\"b\": null, \"a\": []}",
          "[[1.5, NaN], null]\n[]", "true\n 2 \n\"\\ud800\""};
}

// A small dataset that lasts as long as the process.
class Fixture {
 public:
  static constexpr std::int64_t kSamples = 40;

  Fixture() {
    Writer writer(folder_, {.columns = {{"id", "int"}}, .max_samples = 7});
    for (std::int64_t id = 0; id < kSamples; ++id) writer.write({{"id", id}});
    writer.finish();
  }
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;
  ~Fixture() { std::filesystem::remove_all(folder_); }

  std::string lineage() const { return read_index(folder_).state.lineage; }
  Dataset open() const {
    return Dataset(Location(folder_),
                   {.batch_size = 2, .shuffle = true, .rank = 0, .world_size = 1});
  }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("mdsio-fuzz-" + random_token(12));
};

const Fixture& fixture() {
  static const Fixture one;
  return one;
}

// "@" stands for the fixture's lineage, which differs from run to run.
void run_checkpoint(Bytes input) {
  static const std::string own = fixture().lineage();
  std::string text(input);
  if (const std::size_t at = text.find('@'); at != Bytes::npos) text.replace(at, 1, own);
  std::optional<Checkpoint> checkpoint;
  if (refuses<InvalidArgument>([&] { checkpoint = Checkpoint::from_json(text); })) return;
  const std::string saved = checkpoint->to_json();
  require(Checkpoint::from_json(saved).to_json() == saved, "a checkpoint reads back");
  const WarningHandler handler = set_warning_handler([](const std::string&) {});
  refuses<InvalidArgument>([&] {
    Dataset data = fixture().open();
    auto epoch = data.batches(*checkpoint, {.load = false});
    for (int i = 0; i < 3 && epoch.next() != nullptr; ++i) epoch.checkpoint().to_json();
  });
  set_warning_handler(handler);
}

std::vector<std::string> checkpoint_seeds() {
  auto epoch = fixture().open().epoch(1);
  for (int i = 0; i < 6; ++i) epoch.next();
  std::string ours = epoch.checkpoint().to_json();
  ours.replace(ours.find(fixture().lineage()), fixture().lineage().size(), "@");
  return {ours,
          R"({"epoch": 1, "sample_in_epoch": 0, "num_canonical_nodes": 2, "shuffle_seed": 9})"};
}

}  // namespace

const Target kRecords{"records", run_records, record_seeds};
const Target kJsonColumn{"json_column", run_json_column, json_column_seeds};
const Target kCheckpoint{"checkpoint", run_checkpoint, checkpoint_seeds};

}  // namespace mdsio::fuzz
