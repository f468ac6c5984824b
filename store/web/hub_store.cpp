// A dataset repository on the Hugging Face Hub, read-only.
//
// get() reads the revision that the URL names, and records its commit. read() stays at that commit,
// so the shards match the index. The Hub limits the request rate, but redirects large files to a
// signed URL on another host, which we reuse for as long as it works. That URL may be good only for
// the range that the Hub was asked for, so the Hub is asked for none.
#include <algorithm>
#include <set>

#include "base/fork.h"
#include "base/text.h"
#include "store/remote/backends.h"
#include "store/remote/remote_store.h"

namespace mdsio::net {
namespace {

constexpr std::size_t kMaxSignedUrls = 16'384;

struct HubPath {
  std::string repository;  ///< "org/name"
  std::string revision = "main";
  std::string prefix;  ///< Empty, or ends in "/".
};

HubPath parse_hub_path(std::string_view text) {
  const std::string_view kind = take_until(text, '/');
  const std::string_view owner = take_until(text, '/');
  std::string_view revision = take_until(text, '/');
  const std::string_view name = take_until(revision, '@');
  HubPath path{cat(owner, '/', name)};
  if (kind != "datasets" || owner.empty() || name.empty() ||
      percent_encode(path.repository, "/") != path.repository) {
    throw InvalidArgument("the URL must look like hf://datasets/org/name[@revision]/folder");
  }
  if (!revision.empty()) path.revision = percent_decode(revision);
  if (revision == "refs" && (text.starts_with("pr/") || text.starts_with("convert/"))) {
    for (int i = 0; i < 2; ++i) path.revision += cat('/', take_until(text, '/'));
  }
  if (text = trim(text, "/"); !text.empty()) path.prefix = cat(text, '/');
  return path;
}

Credential from_environment(const Config& config) {
  return {.token = config.get({}, {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})};
}

Credential from_token_file(const Config& config) {
  std::string path = config.path("XDG_CACHE_HOME", ".cache") + "/huggingface/token";
  if (!config.variable("HF_HOME").empty()) path = config.path("HF_HOME", "") + "/token";
  if (!config.variable("HF_TOKEN_PATH").empty()) path = config.path("HF_TOKEN_PATH", "");
  return {.token = read_text_file(path).value_or("")};
}

std::vector<CredentialSource> sources(const Config& /*config*/) {
  return {{"$HF_TOKEN", from_environment}, {"the token file of `hf auth login`", from_token_file}};
}

Credential from_settings(const Settings& settings) { return {.token = lookup(settings, "token")}; }

// Link: <https://…>; rel="next"
std::string next_link(const Response& response) {
  const std::string links = response.header("link");
  const std::size_t relation = links.find("rel=\"next\"");
  const std::size_t begin = links.rfind('<', relation);
  if (relation == std::string::npos || begin == std::string::npos) return {};
  return links.substr(begin + 1, links.find('>', begin) - begin - 1);
}

// The parts of a path ".../datasets/org/name/resolve/revision/file".
struct Resolve {
  std::string repository;
  std::string revision;
  std::string file;
};

class HubStore final : public RemoteStore {
 public:
  HubStore(std::string name, HubPath path, Config settings)
      : RemoteStore(std::move(name), std::move(settings), {from_settings, sources}),
        path_(std::move(path)),
        endpoint_(config().address("endpoint_url", {"HF_ENDPOINT"})),
        repository_(path_.repository),
        commit_(path_.revision),
        redirects_(!endpoint_) {}

  std::vector<ObjectInfo> list(std::string_view prefix) override {
    const std::string wanted = cat(path_.prefix, prefix);
    Url page = address("api/datasets", "tree", commit());
    if (const std::size_t slash = wanted.rfind('/'); slash != std::string::npos) {
      page = page / wanted.substr(0, slash);
    }
    page = page.with({{"recursive", "true"}});
    std::vector<ObjectInfo> objects;
    for (;;) {
      const Response response = send(kList, Request{.url = page});
      if (is_missing(kList, response)) break;
      const Node entries = parse_document(response.body);
      for (const Node& entry : entries.children) {
        const std::string& name = entry["path"].text;
        if (entry["type"].text != "file" || !name.starts_with(wanted)) continue;
        objects.push_back({.key = name.substr(path_.prefix.size()),
                           .size = parse_unsigned(entry["size"].text).value_or(0),
                           .tag = entry["oid"].text});
      }
      if (next_link(response).empty()) break;
      // Only its query is taken, so that the token goes to no other host.
      const auto next = page.resolve(next_link(response));
      if (!next || next->query == page.query) fail(kList, "the server repeats a page");
      page.query = next->query;
    }
    std::ranges::sort(objects, {}, &ObjectInfo::key);
    return objects;
  }

 private:
  std::string commit() const {
    const auto lock = lock_against_fork();
    return commit_;
  }

  Url server() const {
    return endpoint_.value_or(Url{.scheme = "https", .host = "huggingface.co"});
  }

  Url address(std::string_view api, std::string_view verb, const std::string& revision) const {
    if (!endpoint_ && config().variable_is_true("HF_HUB_OFFLINE")) {
      fail({"read", {}}, "$HF_HUB_OFFLINE is set");
    }
    const auto lock = lock_against_fork();
    Url url = server() / api / repository_ / verb;
    url.path += '/' + percent_encode(revision);
    return url;
  }

  std::optional<Resolve> parse_resolve(const Url& url) const {
    const std::string start = (server() / "datasets/").path;
    if (!url.path.starts_with(start)) return {};
    std::string_view rest = std::string_view(url.path).substr(start.size());
    const std::string_view owner = take_until(rest, '/');
    const std::string_view name = take_until(rest, '/');
    if (take_until(rest, '/') != "resolve") return {};
    const std::string_view revision = take_until(rest, '/');
    return Resolve{cat(owner, '/', name), percent_decode(revision), percent_decode(rest)};
  }

  Request locate(std::string_view key, bool fresh) override {
    const std::string revision = fresh ? path_.revision : commit();
    const std::string file = cat(path_.prefix, key);
    const Url url = address("datasets", "resolve", revision) / file;
    const auto lock = lock_against_fork();
    const auto found = signed_urls_.find(cat(revision, '/', file));
    if (fresh || found == signed_urls_.end()) return {.url = url};
    return {.url = found->second, .presigned = true};
  }

  // This changes only the request to the Hub. The one that follows its redirect has the range.
  void sign(Request& request, const Credential& credential) override {
    RemoteStore::sign(request, credential);
    const auto resolve = parse_resolve(request.url);
    const auto lock = lock_against_fork();
    if (resolve && redirects_ && !sent_by_hub_.contains(resolve->file)) {
      request.headers.erase("range");
    }
  }

  RetryDecision decide_retry(const Request& request, const Response& response) override {
    if (request.presigned) {
      if (response.status < 400 || response.status > 410) return RetryDecision::kByStatus;
      const auto lock = lock_against_fork();
      std::erase_if(signed_urls_,
                    [&](const auto& entry) { return entry.second.path == request.url.path; });
      return RetryDecision::kRetryNow;
    }
    // A renamed repository redirects to its new name, and only the reply from there has the commit.
    const std::string commit = response.header("x-repo-commit");
    const auto resolve = parse_resolve(request.url);
    if (!resolve || !is_label(commit)) return RetryDecision::kByStatus;
    const auto target = request.url.resolve(response.header("location"));

    const auto lock = lock_against_fork();
    repository_ = resolve->repository;
    if (resolve->revision == path_.revision) commit_ = commit;
    if (request.method != "GET") return RetryDecision::kByStatus;
    if (sent_by_hub_.size() >= kMaxSignedUrls) sent_by_hub_.clear();
    if (signed_urls_.size() >= kMaxSignedUrls) signed_urls_.clear();
    if (response.ok()) sent_by_hub_.insert(resolve->file);
    if (response.status / 100 == 3 && target && target->origin() != request.url.origin() &&
        target->scheme == request.url.scheme) {
      redirects_ = true;
      sent_by_hub_.erase(resolve->file);
      if (!request.headers.contains("range"))
        signed_urls_[cat(commit, '/', resolve->file)] = *target;
    }
    return RetryDecision::kByStatus;
  }

  std::string advice(const Response& response) const override {
    return response.status == 401 ? "The Hub also answers so for a repository that does not exist"
                                  : "";
  }

  HubPath path_;
  std::optional<Url> endpoint_;
  // The rest needs lock_against_fork().
  std::string repository_;
  std::string commit_;
  /// Whether the server is known to redirect. A mirror may send all files itself, with ranges.
  bool redirects_;
  std::set<std::string> sent_by_hub_;       ///< Files that it has sent itself all the same.
  std::map<std::string, Url> signed_urls_;  ///< By "commit/file".
};

}  // namespace

std::shared_ptr<Store> open_hub(std::string_view scheme, std::string_view place,
                                const StorageOptions& options) {
  HubPath path = parse_hub_path(place);
  return std::make_shared<HubStore>(cat("hf://", trim(place, "/")), std::move(path),
                                    Config(scheme, options, {"endpoint_url"}, {"token"}));
}

}  // namespace mdsio::net
