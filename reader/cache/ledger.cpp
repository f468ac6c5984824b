#include "reader/cache/ledger.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/text.h"
#include "format/hash.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// The unit of the ledger's files, whatever the size of the machine's pages.
constexpr std::uint64_t kPage = 4096, kRecordsInSegment = kPage / sizeof(Ledger::Record);

template <class T>
std::span<char> bytes_in(T& value) {
  return {reinterpret_cast<char*>(&value), sizeof value};
}

}  // namespace

std::uint64_t Ledger::Record::bytes() const { return pages * kPage; }

Ledger::Record Ledger::record_for(const CacheKey& key, std::uint64_t file_size) {
  return {key, static_cast<std::uint32_t>((file_size + sizeof(Record) + kPage - 1) / kPage),
          static_cast<std::uint32_t>(std::time(nullptr))};
}

Ledger::Ledger(fs::path folder) : folder_(std::move(folder)), file_(folder_ / "ledger") {
  file_.read_at(0, bytes_in(header_));
  if (header_.checksum != header_checksum()) rebuild();
  saved_ = header_;
}

std::uint64_t Ledger::header_checksum() const {
  return checksum({reinterpret_cast<const char*>(&header_), offsetof(Header, checksum)});
}

fs::path Ledger::segment(std::size_t queue, std::uint64_t record) const {
  return folder_ / cat("queues/", queue, '.', record / kRecordsInSegment);
}

void Ledger::rebuild() {
  header_ = saved_ = {};
  std::error_code error;
  fs::remove_all(folder_ / "queues", error);
  for (fs::recursive_directory_iterator at(folder_, error), end; !error && at != end;
       at.increment(error)) {
    file_.touch();
    std::error_code is_gone;
    const auto key = CacheKey::parse(at->path().filename());
    const std::uint64_t size = key ? at->file_size(is_gone) : 0;
    if (size > 0 && !is_gone) push(CacheQueue::kKept, record_for(*key, size));
  }
  save();
}

void Ledger::push(CacheQueue queue, const Record& record) {
  const auto number = static_cast<std::size_t>(queue);
  Ends& ends = header_.queues[number];
  create_in_cache(segment(number, ends.tail), O_WRONLY)
      .write_at(ends.tail % kRecordsInSegment * sizeof record,
                {reinterpret_cast<const char*>(&record), sizeof record});
  ++ends.tail;
  ends.bytes += record.bytes();
}

Ledger::Record Ledger::pop(CacheQueue queue) {
  const auto number = static_cast<std::size_t>(queue);
  Ends& ends = header_.queues[number];
  Record record;
  if (const auto file = File::open_if_exists(segment(number, ends.head), O_RDONLY)) {
    file->read_at(ends.head % kRecordsInSegment * sizeof record, bytes_in(record));
  }
  ++ends.head;
  ends.bytes -= ends.head == ends.tail ? ends.bytes : std::min(ends.bytes, record.bytes());
  header_.oldest = record.time;
  return record;
}

void Ledger::save() {
  header_.checksum = header_checksum();
  file_.write_at(0, {bytes_in(header_).data(), sizeof header_});
  for (std::size_t queue = 0; queue < header_.queues.size(); ++queue) {
    for (std::uint64_t used = saved_.queues[queue].head / kRecordsInSegment;
         used < header_.queues[queue].head / kRecordsInSegment; ++used) {
      ::unlink(segment(queue, used * kRecordsInSegment).c_str());
    }
  }
  saved_ = header_;
}

}  // namespace mdsio
