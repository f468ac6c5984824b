// Finds credentials, caches them and renews them before they expire.
#pragma once

#include "base/fork.h"
#include "store/http/document.h"
#include "store/remote/config.h"

namespace mdsio::net {

struct Credential {
  std::string id;      ///< Of `secret`.
  std::string secret;  ///< A key to sign with.
  std::string token;   ///< A session token beside a key, or else a bearer token.
  std::string query;   ///< Encoded parameters that grant access.
  Headers headers;
  std::optional<Time> expires;
  /// For messages: where it came from or, if it is empty, which sources were tried.
  std::string source;
  /// Set in an empty one while a metadata service may be starting. renew() then waits for that.
  bool is_provisional = false;

  bool empty() const { return secret.empty() && token.empty() && query.empty() && headers.empty(); }
};

/// One place where a credential may be.
struct CredentialSource {
  std::string name;
  /// Returns an empty credential if this source has none; its `source` may then say why.
  /// Throws if it has an unusable one, or MetadataUnavailable if it cannot tell.
  std::function<Credential(const Config&)> find;
  /// Whether a MetadataUnavailable may mean that this machine has no such source.
  bool is_metadata = false;
};

/// How one backend finds credentials.
struct CredentialChain {
  /// Reads storage_options, and the callback's answer.
  std::function<Credential(const Settings&)> from_settings;
  /// Tried in order if neither of those has a credential.
  std::function<std::vector<CredentialSource>(const Config&)> sources;
};

/// Thread-safe. One thread at a time renews; no lock is held meanwhile.
class CredentialCache {
 public:
  CredentialCache(const Config& config, CredentialChain chain);

  std::shared_ptr<const Credential> get();
  /// What get() would return, or null if it would have to wait.
  std::shared_ptr<const Credential> get_if_ready() const;
  /// What get() last returned, however old. Null before that.
  std::shared_ptr<const Credential> latest() const;
  /// Looks for a credential other than `refused`. Returns whether it found one.
  bool renew(const std::shared_ptr<const Credential>& refused);

 private:
  /// Both need lock_against_fork().
  bool is_being_renewed() const { return renewing_ && !renewing_->is_inherited(); }
  bool is_ready() const;
  std::shared_ptr<const Credential> refresh();
  /// `previous` is the credential to be replaced, or null.
  Credential find(const std::shared_ptr<const Credential>& previous) const;

  const Config& config_;
  CredentialChain chain_;
  bool anonymous_;
  Credential given_;
  std::shared_ptr<const Credential> current_;
  Time renew_at_;
  std::optional<ForkGuard> renewing_;  ///< Set while a thread renews the credential.
};

/// A key id and its secret. Throws AccessDenied, using the names, if only one of them is set.
Credential key_pair(std::string id, std::string secret, std::string_view id_name,
                    std::string_view secret_name);

/// The bearer token in an OAuth reply.
Credential bearer_token(const Node& reply);

/// A POST of a form.
Request form_request(Url url, const Pairs& fields);

/// The body of a token service's reply. Throws AccessDenied if it refuses.
std::string ask_service(const ClientOptions& options, const Request& request);

/// A small file, trimmed and without a byte order mark. Nothing if it is missing.
std::optional<std::string> read_text_file(const std::string& path);
/// Like read_text_file(), but throws AccessDenied if the file is missing.
std::string read_named_file(const std::string& path);

}  // namespace mdsio::net
