#include "reader/cache/pacer.h"

#include <utility>

#include "base/wait.h"

namespace mdsio {

void Pacer::advance(std::uint64_t samples) {
  using namespace std::chrono_literals;
  claims_.mark(pace_.epoch, position_ += samples);
  if (position_ <= pace_.lead) return;
  if (standing_ && !claims_.find_mark(pace_.epoch, *standing_, *standing_ + 1)) standing_.reset();
  std::optional<std::uint64_t> last;
  auto since = std::chrono::steady_clock::now();
  while (const auto behind = claims_.find_mark(pace_.epoch, standing_ ? *standing_ + 1 : 0,
                                               position_ - pace_.lead)) {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(last, behind) != behind) since = now;
    if (now - since > 2s) standing_ = behind;
    sleep_interruptibly(10ms);
  }
}

}  // namespace mdsio
