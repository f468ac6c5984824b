#include "store/remote/metadata.h"

#include <algorithm>
#include <fstream>

#include "base/fork.h"
#include "base/text.h"
#include "store/http/blocking_transfer.h"

namespace mdsio::net {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Failure = TransferResult::Failure;

constexpr Milliseconds kLongestReply = 15s;
// GKE's service is ready within some seconds of a pod's start.
constexpr Milliseconds kLongestStart = 30s;

// When each service began to fail, so that a process waits once and not for each of its datasets.
// Needs lock_against_fork().
std::map<std::string, Clock::time_point>& failing_since() {
  static auto* const times = new std::map<std::string, Clock::time_point>;
  return *times;
}

bool firmware_says(const char* field, std::string_view start) {
  std::string text;
  std::getline(std::ifstream(cat("/sys/class/dmi/id/", field)), text);
  return text.starts_with(start);
}

}  // namespace

bool MetadataService::is_expected() const {
  if (is_named_) return true;
  if (cloud_ == Cloud::kAmazon) return firmware_says("sys_vendor", "Amazon EC2");
  if (cloud_ == Cloud::kGoogle) return firmware_says("product_name", "Google");
  // Azure's vendor is that of every Hyper-V machine, but this tag is its own.
  return firmware_says("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77");
}

std::optional<Response> MetadataService::try_ask(const Request& request, Milliseconds limit) const {
  limit = std::min(limit, timeout_);
  const Route route{.direct = true, .connect_limit = std::min<Milliseconds>(1s, limit / 2 + 1ms)};
  TransferResult result = transfer(request, route, limit, nullptr);
  if (result.failure == Failure::kStalled) return {};
  if (result.failure == Failure::kUnreachable && !is_expected()) {
    throw MetadataUnavailable(cat(request.url.origin(), " cannot be reached"), {});
  }
  if (result.failure != Failure::kNone) fail(request.url, result.cause);
  const int status = result.response.status;
  // Azure answers 410 during an update, and 404 until a new pod has been given its identity.
  if (status >= 500 || status == 408 || status == 410 || status == 429 ||
      (status == 404 && cloud_ == Cloud::kAzure && is_expected())) {
    fail(request.url, cat("HTTP ", status));
  }
  if (status / 100 != 3) return std::move(result.response);
  try {
    return Client({.route = route, .timeout = limit, .retries = 0})
        .send({.subject = "after a redirect", .make = [&] { return request; }})
        .run();
  } catch (const StoreError&) {
    return std::move(result.response);
  }
}

Response MetadataService::ask(const Request& request) const {
  auto response = try_ask(request, kLongestReply);
  if (!response) fail(request.url, "no reply");
  return std::move(*response);
}

void MetadataService::fail(const Url& url, std::string_view cause) const {
  const auto lock = lock_against_fork();
  const auto since = failing_since().try_emplace(url.origin(), Clock::now()).first->second;
  throw MetadataUnavailable(cat(url.origin(), " is not ready: ", cause),
                            since + std::min(kLongestStart, timeout_));
}

void note_metadata_success(const Url& url) {
  const auto lock = lock_against_fork();
  failing_since().erase(url.origin());
}

}  // namespace mdsio::net
