#include "ingest/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <unordered_set>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "index/names.h"
#include "ingest/fields.h"
#include "ingest/file_names.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

using Type = RowField::Type;

constexpr std::size_t kBlockBytes = 64 << 10;

Type type_of(std::string_view column) {
  const std::string_view suffix = column.substr(column.rfind('.') + 1);
  if (const auto image = image_type_of(suffix)) return *image;
  if (suffix == "txt" || suffix == "text") return Type::kText;
  return suffix == "json" || suffix == "cls" || suffix == "cls2" ? Type::kJson : Type::kBytes;
}

// Puts this thread into the C locale, where libarchive gives a name's bytes as they are stored. In
// a locale of UTF-8, as Python sets, it composes accents, and a known tar would seem to be new.
class CLocale {
 public:
  CLocale() = default;
  CLocale(const CLocale&) = delete;
  CLocale& operator=(const CLocale&) = delete;
  ~CLocale() { ::freelocale(::uselocale(before_)); }

 private:
  locale_t before_ = ::uselocale(::newlocale(LC_ALL_MASK, "C", nullptr));
};

class ArchiveReader {
 public:
  ArchiveReader(const ArchiveReading& reading, const RowGroupSink& sink)
      : reading_(reading), rows_(Syntax::kFields, sink) {
    if (!tar_) throw std::bad_alloc();
    archive_read_support_format_tar(tar_.get());
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd,
                               archive_read_support_filter_lz4}) {
      support(tar_.get());
    }
    check(archive_read_open_filename(tar_.get(), reading.path.c_str(), kBlockBytes));
  }

  std::string run() {
    archive_entry* entry = nullptr;
    while (check(archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF) {
      check_interrupt();
      if (archive_entry_filetype(entry) != AE_IFDIR) add(entry);
      reading_.on_progress(archive_filter_bytes(tar_.get(), -1));
    }
    end_sample();
    rows_.flush();
    if (passed_over_ == 0) return {};
    return cat(reading_.name, ": ", passed_over_,
               " of its members are hidden or have no suffix, and are passed over; ",
               "the first is ", quote(first_passed_over_));
  }

 private:
  // A warning is about the encoding of a name, whose bytes are then given as they are.
  la_ssize_t check(la_ssize_t result) const {
    if (result >= ARCHIVE_OK || result == ARCHIVE_WARN) return result;
    const char* cause = archive_error_string(tar_.get());
    throw CorruptData(cat(reading_.name, ": the archive is damaged",
                          key_.empty() ? "" : cat(" at ", quote(key_)), ": ",
                          printable(cause != nullptr ? cause : "")));
  }

  void add(archive_entry* entry) {
    const char* name = archive_entry_pathname(entry);
    std::string_view path = name != nullptr ? name : "";
    while (path.starts_with("./")) path.remove_prefix(2);
    const std::string_view basename = basename_of(path);
    const std::size_t dot = basename.find('.');
    if (dot == 0 || dot == basename.npos || dot + 1 == basename.size()) {
      if (passed_over_++ == 0) first_passed_over_ = path;
      return;
    }
    const std::string column = net::lower(basename.substr(dot + 1));
    if (const std::string_view key = path.substr(0, path.size() - column.size() - 1); key != key_) {
      end_sample();
      begin_sample(key);
    }
    if (samples_ == 1 && holds_many_rows(basename)) {
      throw InvalidArgument(cat(reading_.name, ": this is a tar of files like ", quote(path),
                                ", not of WebDataset samples. Unpack it, and name the folder"));
    }
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
      return append_field(
          rows_.text(),
          {Type::kBroken, "a member is a link. Make the tar with --dereference --hard-dereference",
           path});
    }
    add_member(column, archive_entry_size(entry));
  }

  void add_member(const std::string& column, std::uint64_t size) {
    if (size > kMaxRowBytes || rows_.row_size() + size > kMaxRowBytes) {
      throw InvalidArgument(
          cat(reading_.name, ": sample ", quote(key_), " is longer than the limit of 1 GiB"));
    }
    const Type type = type_of(column);
    if (reading_.skips_files && type >= Type::kBytes) size = 0;
    char* out = append_empty_field(rows_.text(), type, column, size);
    for (std::uint64_t done = 0; done < size;) {
      const la_ssize_t count = archive_read_data(tar_.get(), out + done, size - done);
      done += check(count <= 0 ? ARCHIVE_FATAL : count);
    }
  }

  void begin_sample(std::string_view key) {
    key_ = key;
    if (!keys_.insert(checksum(key)).second) {
      throw InvalidArgument(cat(reading_.name, ": the members of sample ", quote(key),
                                " are not next to each other. Make the tar with --sort=name"));
    }
    ++samples_;
    append_field(rows_.text(), {Type::kText, kSampleKey, key});
  }

  void end_sample() {
    if (rows_.row_size() > 0) rows_.end_row(samples_);
  }

  const ArchiveReading& reading_;
  RowGroupBuilder rows_;
  std::unique_ptr<archive, decltype(&archive_read_free)> tar_{archive_read_new(),
                                                              archive_read_free};
  std::string key_, first_passed_over_;
  std::unordered_set<std::uint64_t> keys_;  // Their hashes.
  std::uint64_t samples_ = 0, passed_over_ = 0;
};

}  // namespace

std::string read_archive(const ArchiveReading& reading, const RowGroupSink& sink) {
  const CLocale locale;
  return ArchiveReader(reading, sink).run();
}

}  // namespace mdsio::records
