#include "writer/append_transaction.h"

#include <algorithm>
#include <bit>

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/layout.h"
#include "index/columns.h"
#include "index/gc.h"
#include "index/index_json.h"
#include "index/mirror.h"
#include "index/names.h"
#include "index/needed_files.h"
#include "index/report.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

[[noreturn]] void refuse_existing(const Store& store) {
  throw AlreadyExists(cat(store.url(),
                          ": a dataset exists here. Use mode=\"append\" to add to it, ",
                          "or mode=\"overwrite\" to replace it"));
}

// Decides whether the shards of a new dataset get Mosaic's names.
void choose_names(Store& store, bool has_index, ShardWriterOptions& options) {
  bool stale = false;
  for (Store* folder : {&store, options.mirror.get()}) {
    if (folder == nullptr) continue;
    for (const ObjectInfo& file : folder->list("shard.")) {
      if (is_shard_name(file.key)) return;
      stale |= is_checksums_name(file.key);
    }
  }
  // Checksums that removed shards have left are replaced. That is not safe if a gc may be removing
  // them, or for a compressed shard, which does not hold the name that they belong to.
  options.stale_checksums = stale;
  options.plain_names = !stale || (!has_index && options.config->compression.empty());
}

Job job_in(const Index& index, const std::string& name) {
  const auto found = index.state.jobs.find(name);
  return found == index.state.jobs.end() ? Job() : found->second;
}

void clear_dataset(Store& store, IndexEdit& edit) {
  clear_views_and_groups(store, edit);
  for (const ShardEntry& shard : edit.index.shards) edit.retire(shard.file().basename);
  edit.index.shards.clear();
  edit.index.state.jobs.clear();
  edit.index.state.inferred.clear();
  edit.index.state.nullable_text.clear();
  mark_evolved(edit.index, false);
  clear_records(edit);
  edit.new_lineage = true;
}

// What an append goes on with: the last shard's settings, and the dataset's columns.
ShardConfig continued_config(const Index& index) {
  ShardConfig config = *index.shards.back().config;
  const Schema all(dataset_columns(index));
  if (!have_same_columns(all, config.schema)) config.schema = all;
  return config;
}

std::string_view operation_of(Mode mode) {
  return mode == Mode::kCreate ? "create" : mode == Mode::kAppend ? "append" : "overwrite";
}

Mode resolve_mode(const WriterOptions& options) {
  if (options.job.empty()) return options.mode.value_or(Mode::kCreate);
  if (options.mode.value_or(Mode::kAppend) != Mode::kAppend) {
    throw InvalidArgument(
        "a job appends, so that it can resume: leave mode out, or use \"append\"");
  }
  if (find_invalid_utf8(options.job) != std::string::npos) {
    throw InvalidArgument(cat("the job name ", quote(options.job), " is not UTF-8"));
  }
  return Mode::kAppend;
}

// The text changes only when the waste doubles, so that Python shows it no more often.
void warn_of_replaced_tails(const Store& store, const Index& index) {
  constexpr std::uint64_t kTimes = 10, kLeast = 16 << 20;
  std::uint64_t replaced = 0, current = 0;
  for (const RetiredFile& file : index.state.retired) replaced += file.tail_bytes;
  for (const ShardEntry& shard : index.shards) current += shard.file().bytes;
  if (replaced < kLeast || replaced / kTimes < current) return;
  warn(cat(printable(store.url()), ": the last shards that appends have replaced take over ",
           format_size(std::bit_floor(replaced)), ", more than ", kTimes,
           " times the data. `mds gc ", shell_word(store.url()),
           " --older-than 1h` removes those of over an hour ago. To avoid them, ",
           "append more at a time, or use tail=\"new\" (--tail new) and run `mds compact` now and "
           "then"));
}

// Copies the samples of `tail` to `shard_writer`, whose shard must be empty, if a sample of
// `next_bytes` fits after them. Otherwise returns false and leaves `shard_writer` empty.
bool copy_tail(Store& store, const ShardEntry& tail, const Schema& schema, std::uint64_t next_bytes,
               ShardWriter& shard_writer) {
  // A shard in a subfolder belongs to another dataset, which was merged into this one.
  if (!folder_of(tail.file().basename).empty() || tail.config->schema != schema) return false;
  const std::uint64_t header = offset_position(tail.samples + 1) + config_json(*tail.config).size();
  const std::uint64_t expected = tail.raw.bytes - std::min(header, tail.raw.bytes);
  if (!shard_writer.fits(tail.samples + 1, expected + next_bytes)) return false;

  // Another tool may have written a shorter config than ours. The samples are then larger than
  // expected, so check again while copying.
  std::uint64_t bytes = next_bytes;
  const auto fits = [&] { return shard_writer.fits(tail.samples + 1, bytes); };
  try {
    scan_shard(store, tail, [&](Bytes sample) {
      bytes += sample.size();
      if (fits()) shard_writer.append(sample);
    });
  } catch (const CorruptData& error) {
    throw CorruptData(cat(error.what(), ". An append with tail=\"new\" does not read it"));
  }
  if (!fits()) shard_writer.discard();
  return fits();
}

}  // namespace

AppendTransaction::AppendTransaction(Location out, const WriterOptions& options, bool needs_columns)
    : out_(std::move(out)),
      storage_(options.storage),
      store_(out_.open(storage_)),
      mode_(resolve_mode(options)),
      job_name_(options.job),
      evolve_(options.evolve) {
  load();
  check_index_writable(*store_, index());
  const bool continues = mode_ == Mode::kAppend && !index().shards.empty();
  const ShardConfig last = continues ? continued_config(index()) : ShardConfig();
  configure(options, continues ? &last : nullptr, needs_columns && !evolve_);
  if (continues) check_new_columns();
  store_->check_writable(mode_ != Mode::kAppend && !snapshot_.exists());
  job_ = job_in(index(), job_name_);
  gc_revision_ = index().state.gc_revision;

  if (shard_options_.mirror && mode_ != Mode::kOverwrite)
    check_mirror(*shard_options_.mirror, index());
  // Once gc has run, a plain name that is free may have belonged to a removed shard. And if two
  // writers can both create a name, the one that is refused would remove the other's shard.
  if (mode_ != Mode::kAppend && index().state.gc_revision == 0 && !store_->may_create_twice()) {
    choose_names(*store_, snapshot_.exists(), shard_options_);
  }
}

AppendTransaction::AppendTransaction(Location out, const WriterOptions& options,
                                     std::uint64_t first_number, ShardSink shard_sink)
    : out_(std::move(out)),
      store_(out_.open(options.storage)),
      mode_(Mode::kAppend),
      shard_sink_(std::move(shard_sink)) {
  configure(options, nullptr, true);
  shard_options_.first_number = first_number;
}

void AppendTransaction::configure(const WriterOptions& options, const ShardConfig* last,
                                  bool needs_columns) {
  shard_options_ = {.max_samples = options.max_samples,
                    .retry = options.retry,
                    .max_workers = options.max_workers};
  try {
    shard_options_.config = resolve_config(options, last, needs_columns);
    shard_options_.piece_size =
        resolve_piece_size(options.piece_size, *shard_options_.config,
                           last != nullptr ? &index().shards.back() : nullptr);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(store_->url(), ": ", error.what()));
  }
  if (options.local.empty()) return;
  const auto local = Location(options.local).open();
  if (!local->local_path({})) {
    throw InvalidArgument(cat(local->url(), ": the first of (local, remote) must be a folder"));
  }
  shard_options_.spool_folder = *local->local_path({});
  if (options.keep_local && local->url() != store_->url()) shard_options_.mirror = local;
}

void AppendTransaction::check_new_columns() {
  const Schema& schema = shard_options_.config->schema;
  if (!evolve_) return check_columns(*store_, index(), schema);
  try {
    Columns columns = known_columns_ = widest_columns(index().shards);
    widen_columns(columns, schema);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(store_->url(), ": ", error.what()));
  }
}

void AppendTransaction::set_columns(Schema schema) {
  ShardConfig config = *shard_options_.config;
  config.schema = std::move(schema);
  shard_options_.config = std::make_shared<const ShardConfig>(std::move(config));
}

void AppendTransaction::load() {
  try {
    snapshot_ = load_snapshot(*store_);
  } catch (const CorruptData&) {
    if (mode_ == Mode::kAppend) throw;
    // Overwriting is one way to repair a damaged index.
    const auto damaged = store_->get(kIndexName, kMaxIndexBytes);
    snapshot_ = {.version = damaged ? std::optional(damaged->version) : std::nullopt};
  }
  if (mode_ == Mode::kCreate && snapshot_.exists()) refuse_existing(*store_);
}

void AppendTransaction::begin(ShardWriter& shard_writer, bool fill, std::uint64_t next_bytes) {
  if (shard_sink_) return;
  gc_revision_ = index().state.gc_revision;
  if (mode_ == Mode::kAppend && fill) warn_of_replaced_tails(*store_, index());
  while (mode_ == Mode::kAppend && fill && !index().shards.empty()) {
    FilledTail tail{index().shards.back(), index().state.lineage};
    try {
      if (copy_tail(*store_, tail.shard, shard_options_.config->schema, next_bytes, shard_writer)) {
        tail_ = std::move(tail);
      }
      break;
    } catch (const NotFound&) {
      // Another writer may have replaced it, and gc removed it, since the index was read.
      shard_writer.discard();
      load();
      if (!index().shards.empty() && index().shards.back() == tail.shard) throw;
    }
  }
  shard_writer.renumber(mode_ == Mode::kAppend ? index().shards.size() - (tail_ ? 1 : 0) : 0);
}

void AppendTransaction::check(const IndexEdit& edit) const {
  if (mode_ == Mode::kCreate && edit.existed) refuse_existing(*store_);
  const Schema& schema = shard_options_.config->schema;
  if (mode_ == Mode::kAppend && !evolve_ && schema.size() != 0) {
    check_columns(*store_, edit.index, schema);
  }
  if (!job_name_.empty() && job_in(edit.index, job_name_) != job_) {
    throw Conflict(cat(store_->url(), ": the job ", quote(job_name_),
                       " was continued by another writer, or cleared by an overwrite"));
  }
}

// `first` starts with a copy of the tail's samples, and replaces the tail. If another commit has
// changed the tail, those samples are now elsewhere or deleted, so `first` is rewritten without
// them.
void AppendTransaction::replace_tail(IndexEdit& edit, ShardEntry& first,
                                     std::vector<ShardEntry>& superseded) {
  auto& shards = edit.index.shards;
  if (!shards.empty() && shards.back() == tail_->shard &&
      edit.index.state.lineage == tail_->lineage) {
    edit.retire(shards.back().file().basename, shards.back().file().bytes);
    shards.pop_back();
    return;
  }
  ShardWriterOptions options = shard_options_;
  options.config = first.config;
  options.first_number = shards.size();
  options.plain_names = false;
  ShardWriter shard_writer(store_, std::move(options));
  std::uint64_t seen = 0;
  scan_shard(*store_, first, [&](Bytes sample) {
    if (++seen > tail_->shard.samples) shard_writer.append(sample);
  });
  superseded.push_back(std::exchange(first, shard_writer.take_all().at(0)));
  tail_.reset();
}

std::uint64_t AppendTransaction::publish(std::vector<ShardEntry> shards,
                                         std::span<const CommitHook> hooks,
                                         const std::optional<std::string>& cursor) {
  std::uint64_t samples = 0;
  for (const ShardEntry& shard : shards) samples += shard.samples;
  if (shard_sink_) {
    shard_sink_(std::move(shards), hooks);
    return samples;
  }
  if (tail_ && !shards.empty()) samples -= tail_->shard.samples;
  const bool advances_job =
      !job_name_.empty() && (samples != 0 || (cursor && cursor != job_.cursor));
  Job job{.samples = job_.samples + samples, .cursor = cursor ? cursor : job_.cursor};
  std::vector<ShardEntry> superseded;

  const Change change = [&](IndexEdit& edit) {
    if (edit.existed && mode_ == Mode::kAppend && shards.empty() && hooks.empty() &&
        !advances_job) {
      return false;
    }
    check(edit);
    check_not_collected(*store_, edit.index, gc_revision_, files_of(shards));
    if (mode_ == Mode::kOverwrite) clear_dataset(*store_, edit);
    if (tail_ && !shards.empty()) replace_tail(edit, shards.front(), superseded);
    edit.index.shards.insert(edit.index.shards.end(), shards.begin(), shards.end());
    if (evolve_ && !shards.empty()) mark_if_evolved(*store_, edit.index);
    job.commit = edit.commit_id;
    if (advances_job) edit.index.state.jobs[job_name_] = job;
    for (const CommitHook& hook : hooks) hook(edit);
    return true;
  };
  const bool replaces = mode_ == Mode::kOverwrite;
  commit(*store_, snapshot_, operation_of(mode_), change, /*on_refused=*/[&] {
    remove(shards);
    remove(superseded);
  });
  mode_ = Mode::kAppend;
  if (advances_job) job_ = job;
  if (!shards.empty()) tail_.reset();
  remove(superseded);
  clean_up(replaces);
  return samples;
}

void AppendTransaction::remove(std::span<const ShardEntry> shards) const {
  remove_unpublished(*store_, shards);
  if (shard_options_.mirror) remove_unpublished(*shard_options_.mirror, shards);
}

// The commit has succeeded, so an error here is only a warning: the user must not write again.
void AppendTransaction::clean_up(bool overwritten) {
  try {
    if (overwritten) {
      remove_garbage(out_, storage_);
      snapshot_ = load_snapshot(*store_);
    }
    if (!shard_options_.mirror) return;
    if (overwritten) {
      write_mirror(*shard_options_.mirror, index());
      remove_garbage(shard_options_.mirror, storage_);
    }
    write_mirror(*shard_options_.mirror, index());
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    warn(cat("the samples are published, but clearing up after that failed: ", error.what()));
  }
}

}  // namespace mdsio
