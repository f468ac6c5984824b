#include <algorithm>
#include <unordered_map>

#include <mdsio/ingest.h>
#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/json_text.h"
#include "base/text.h"
#include "format/hash.h"
#include "format/sample_json.h"
#include "ingest/find_inputs.h"
#include "ingest/infer.h"
#include "ingest/pass.h"
#include "ingest/row_encoder.h"
#include "ingest/row_parser.h"
#include "ingest/table.h"
#include "upload/spool.h"

namespace mdsio {
namespace {

using namespace records;

constexpr std::size_t kBufferBytes = 32 << 20;  // For all parts together.
constexpr std::size_t kStoreThreads = 4;

// Assigns the rows of each label to the parts in turn, starting at the part that was emptiest when
// the label first appeared.
class RoundRobin {
 public:
  explicit RoundRobin(std::size_t parts) : rows_(parts) {}

  std::size_t assign(std::optional<std::uint64_t> label) {
    std::optional<std::uint32_t>& next = label ? next_[*label] : next_unlabelled_;
    const std::size_t part = next ? *next : emptiest();
    next = (part + 1) % rows_.size();
    ++rows_[part];
    return part;
  }

  std::uint64_t rows(std::size_t part) const { return rows_[part]; }
  std::uint64_t labels() const { return next_.size(); }

 private:
  // Parts only grow, so the search goes on from where it last ended.
  std::size_t emptiest() {
    while (rows_[cursor_] > level_) {
      cursor_ = (cursor_ + 1) % rows_.size();
      if (cursor_ == 0) ++level_;
    }
    return cursor_;
  }

  std::vector<std::uint64_t> rows_;
  std::unordered_map<std::uint64_t, std::optional<std::uint32_t>> next_;  // By the label's hash.
  std::optional<std::uint32_t> next_unlabelled_;
  std::size_t cursor_ = 0;
  std::uint64_t level_ = 0;
};

// All parts share one scratch file, so the limit on open files does not limit the parts.
// Thrown before any row of an input has been taken.
struct NeedsTypes : std::exception {};

ColumnRules infer_rules(Input& input, const InputOptions& options) {
  IngestOptions quiet{.input = options};
  quiet.input.on_progress = nullptr;
  ColumnRules rules{Schema(infer_columns({&input, 1}, quiet))};
  for (const Column& column : rules.schema) rules.inferred.insert(column.name);
  return rules;
}

class Partitioner {
 public:
  Partitioner(Store& out, const PartitionOptions& options)
      : out_(out),
        options_(options),
        round_robin_(options.parts),
        scratch_(scratch_folder(out.local_path({}).value_or(""))),
        parts_(options.parts, Part{.extents = Extents(scratch_)}),
        buffer_bytes_(std::min(kBufferBytes / options.parts, kRowGroupBytes)) {}

  void add(const Input& input, const RowGroup& group) {
    for (const Row& row : group.rows) {
      const Bytes text = group[row];
      if (group.syntax == Syntax::kJsonLines && input.partition().empty()) {
        add_line(text);
      } else if (group.syntax == Syntax::kJsonLines) {
        add_converted(text, input.partition());
      } else if (group.syntax == Syntax::kText) {
        check(input, group, row);
        std::string json = "{\"text\": ";
        append_json_string(json, text, false);
        add_converted(json + '}', input.partition());
      } else {
        check(input, group, row);
        add_converted(respace_json(text), input.partition());
      }
    }
  }

  // For tables, CSV and archives, whose values need types before they can be JSON.
  void add_typed(Input& input, Pass& pass) {
    const ColumnRules rules = infer_rules(input, options_.input);
    const Schema& schema = rules.schema;
    RowEncoder encoder(rules);
    std::string sample, json;
    const RowGroupSink sink = [&](RowGroup& group) {
      for (const Row& row : group.rows) {
        try {
          if (group.syntax == Syntax::kUnfit)
            throw BadRow(InvalidValue(std::string(group[row]), group.unfit_column));
          sample = group.is_table() ? group[row] : "";
          if (!group.is_table()) {
            for (const Bytes part : encoder.encode(group[row], group.syntax, input.partition()))
              sample += part;
          }
        } catch (const BadRow& bad) {
          throw InvalidValue(bad.describe(input.name(), group, row), bad.column());
        }
        json.clear();
        append_sample_json(json, schema, sample);
        add_converted({json.data(), json.size() - 1});
      }
      pass.count(group.rows.size());
    };
    const Pass::Outcome outcome = pass.read(input, sink);
    if (outcome.kind == Pass::Outcome::Kind::kTable)
      Table(input, options_.input).read(rules, input.partition(), sink);
    std::ranges::for_each(outcome.notes, warn);
    if (!outcome.unread.empty()) warn(outcome.unread);
    const auto is_bytes = [](const Column& column) {
      return column.encoding.name == "bytes" || column.encoding.name == "jpeg" ||
             column.encoding.name == "png";
    };
    if (std::ranges::any_of(schema, is_bytes) && !std::exchange(warned_of_bytes_, true)) {
      warn(cat(input.name(),
               ": bytes become Base64 text in the parts. Append those with --columns ",
               quote(schema.describe(), 2000)));
    }
  }

  PartitionResult finish() {
    PartitionResult result{.labels = round_robin_.labels(), .unlabelled_rows = unlabelled_};
    // The parts that have rows are always the first ones.
    for (std::size_t i = 0; i < parts_.size() && round_robin_.rows(i) != 0; ++i) {
      flush(parts_[i]);
      result.parts.push_back(
          {cat("part-", cat(100'000 + i).substr(1), ".jsonl"), round_robin_.rows(i)});
    }
    if (unlabelled_ != 0 && result.labels == 0) {
      warn(cat("no row has a scalar ", quote(*options_.stratify), ", so all go round-robin"));
    }
    parallel_for(result.parts.size(), kStoreThreads, [&](std::size_t i) {
      const std::string& file = result.parts[i].file;
      if (!out_.create(file, parts_[i].extents) && !is_stored(file, parts_[i].extents)) {
        throw AlreadyExists(cat(out_.url(file), ": another process has written this part"));
      }
    });
    return result;
  }

 private:
  struct Part {
    std::string buffer;
    Extents extents;
  };

  // Whether `file` holds `part`. create() also fails if the reply to our own write was lost.
  bool is_stored(const std::string& file, const Payload& part) const {
    const auto ours = Hasher::create(kDefaultHash);
    const auto theirs = Hasher::create(kDefaultHash);
    part.read({}, [&](Bytes bytes) { ours->update(bytes); });
    out_.read(file, {}, [&](std::uint64_t /*offset*/, Bytes bytes) { theirs->update(bytes); });
    return ours->hex() == theirs->hex();
  }

  // Throws for a bad row that cannot be converted to a line. A bad line of JSON Lines is instead
  // copied as it is, for `mds append` to refuse or set aside.
  static void check(const Input& input, const RowGroup& group, const Row& row) {
    std::optional<JsonError> error;
    if (group.syntax != Syntax::kText) {
      error = find_json_error(group[row]);
    } else if (const std::size_t at = find_invalid_utf8(group[row]); at != Bytes::npos) {
      error = {at, "a byte that is not UTF-8"};
    }
    if (!error) return;
    const BadRow bad(BadRow::kInvalidJson, std::string(error->cause), {}, error->offset);
    throw InvalidValue(bad.describe(input.name(), group, row), {});
  }

  // Copies `json` to a Buffer, because the parser needs padding after the text.
  void add_converted(Bytes json, Bytes partition = {}) {
    converted_.resize(0);
    converted_.append(json);
    if (!partition.empty()) add_partition(partition);
    add_line(converted_.view());
  }

  void add_partition(Bytes partition) {
    std::string more;
    try {
      const auto members = parser_.parse(converted_.view(), Syntax::kJsonLines, partition);
      for (std::size_t i = 0; i < members.size(); ++i) {
        if (members[i].field == nullptr) continue;
        append_json_string(more += i == 0 ? "" : ", ", members[i].key, false);
        more += cat(": ", parser_.json(i));
      }
    } catch (const BadRow&) {
      return;
    }
    converted_.resize(converted_.size() - 1);
    converted_.append(more + '}');
  }

  void add_line(Bytes line) {
    const auto label = options_.stratify ? label_of(line) : std::nullopt;
    if (options_.stratify && !label) ++unlabelled_;
    Part& part = parts_[round_robin_.assign(label)];
    if (part.buffer.size() + line.size() >= buffer_bytes_) flush(part);
    if (line.size() >= buffer_bytes_) {
      part.extents.add(scratch_.append(line));
    } else {
      part.buffer += line;
    }
    part.buffer += '\n';
  }

  std::optional<std::uint64_t> label_of(Bytes line) {
    using Kind = Member::Kind;
    try {
      const auto members = parser_.parse(line, Syntax::kJsonLines);
      const auto member = std::ranges::find(members, *options_.stratify, &Member::key);
      if (member == members.end() || member->kind == Kind::kNull || member->kind == Kind::kList ||
          member->kind == Kind::kObject) {
        return std::nullopt;
      }
      if (member->kind == Kind::kText) return ~checksum(std::get<Bytes>(member->value.get()));
      return checksum(parser_.json(member - members.begin()));
    } catch (const BadRow&) {
      return std::nullopt;
    }
  }

  void flush(Part& part) {
    part.extents.add(scratch_.append(part.buffer));
    part.buffer.clear();
  }

  Store& out_;
  const PartitionOptions& options_;
  RoundRobin round_robin_;
  Scratch scratch_;
  std::vector<Part> parts_;
  std::size_t buffer_bytes_;
  RowParser parser_;
  Buffer converted_;
  std::uint64_t unlabelled_ = 0;
  bool warned_of_bytes_ = false;
};

}  // namespace

PartitionResult partition_records(const std::string& input, const Location& out,
                                  const PartitionOptions& options) {
  if (options.parts < 1 || options.parts > PartitionOptions::kMaxParts) {
    throw InvalidArgument(cat("the number of parts must be from 1 to 10,000, not ", options.parts));
  }
  const auto store = out.open(options.storage);
  store->check_writable(true);
  for (const ObjectInfo& file : store->list("part-")) {
    if (!file.key.ends_with(".jsonl") || file.key.find('/') != std::string::npos) continue;
    throw AlreadyExists(
        cat(store->url(file.key), ": the folder has parts already. Remove them, or name another"));
  }
  Inputs inputs = find_inputs({input}, options.input, *store, options.storage);
  Partitioner partitioner(*store, options);
  Pass pass(inputs.inputs, options.input, false);
  for (Input& each : inputs.inputs) {
    Pass::Outcome outcome{Pass::Outcome::Kind::kTable};
    try {
      outcome = pass.read(each, [&](RowGroup& group) {
        if (group.syntax == Syntax::kFields) throw NeedsTypes();
        each.last_read();
        partitioner.add(each, group);
        pass.count(group.rows.size());
      });
    } catch (const NeedsTypes&) {  // Ignored: it goes the way of a table.
    }
    if (outcome.kind == Pass::Outcome::Kind::kTable) partitioner.add_typed(each, pass);
    if (outcome.kind == Pass::Outcome::Kind::kGone) {
      throw NotFound(cat(each.name(), ": this file is gone since its folder was listed"));
    }
    if (outcome.kind == Pass::Outcome::Kind::kPassedOver)
      inputs.passed_over[outcome.reason].push_back(each.name());
    std::ranges::for_each(outcome.notes, warn);
    if (!outcome.unread.empty()) warn(outcome.unread);
    pass.leave(each);
  }
  PartitionResult result = partitioner.finish();
  result.ignored = names_in(inputs.passed_over);
  result.passed_over = std::move(inputs.passed_over);
  return result;
}

}  // namespace mdsio
