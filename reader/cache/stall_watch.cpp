#include "reader/cache/stall_watch.h"

#include <algorithm>

#include <mdsio/warning.h>

#include "base/text.h"

namespace mdsio {

StallWatch::StallWatch(const Fetcher& fetcher)
    : fetcher_(fetcher),
      limit_(fetcher.cache().table().longest_stall()),
      wait_(std::min(kNoticeAfter, limit_ / 2)) {}

void StallWatch::check() {
  const std::uint64_t progress = fetcher_.cache().changes() + fetcher_.bytes_downloaded();
  if (std::exchange(progress_, progress) != progress || fetcher_.waits_for_service())
    wait_.restart();
  if (wait_.elapsed() >= limit_) throw StoreError(subject());
  if (wait_.is_notice_due()) warn(cat(subject(), ". The wait ends after ", limit_.count(), " s"));
}

std::string StallWatch::subject() const {
  const ShardTable& table = fetcher_.cache().table();
  const std::size_t others =
      std::ranges::max(table.streams(), {}, &ShardTable::Stream::number).number;
  return cat(printable(table.streams().front().store->url()),
             others > 0 ? cat(" and ", others, " more") : "", ": nothing has been read for ",
             wait_.elapsed().count(), " s. A file system does not answer, or another process ",
             "that uses the cache at ", printable(table.cache().first_folder().native()),
             " is slow");
}

}  // namespace mdsio
