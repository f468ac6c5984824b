#include "store/remote/sdk.h"

#include "base/text.h"
#include "store/http/dates.h"
#include "store/remote/command.h"
#include "store/remote/credentials.h"

namespace mdsio::net {
namespace {

std::vector<std::string>& sdk_command() {
  static auto* const words = new std::vector<std::string>;
  return *words;
}

Settings sdk_environment(const Config& config) {
  Settings environment = config.environment();
  if (const std::string bundle = config.get("ca_bundle"); !bundle.empty()) {
    environment["AWS_CA_BUNDLE"] = environment["REQUESTS_CA_BUNDLE"] = bundle;
  }
  environment["MDSIO_NO_METADATA"] = config.variable_is_true("MDSIO_NO_METADATA") ? "true" : "";
  return environment;
}

}  // namespace

void set_sdk_command(std::vector<std::string> words) { sdk_command() = std::move(words); }

Credential ask_sdk(const Config& config, const SdkQuestion& question) {
  const std::string install = cat("`pip install ", shell_word(question.package), '`');
  if (sdk_command().empty()) {
    throw AccessDenied(cat(question.feature, " needs the Python package of mdsio, which has an ",
                           "`mds` command too, and ", install));
  }
  Command command{question.package, sdk_command(), sdk_environment(config)};
  command.words.insert(command.words.end(), {question.function, question.argument});
  const std::string output = run_command(command, config.client_options().timeout).value_or("");
  // Python's start-up files may have printed something before the answer.
  const std::string_view lines = trim(output);
  const Node answer = parse_document(lines.substr(lines.rfind('\n') + 1));
  if (answer["missing"]) throw AccessDenied(cat(question.feature, " needs ", install));
  Credential credential{.id = answer["id"].text,
                        .secret = answer["secret"].text,
                        .token = answer["token"].text,
                        .expires = parse_time(answer["expires_at"].text)};
  if (!credential.empty()) return credential;
  const std::string message =
      cat(question.package, " failed at ", question.feature, ": ",
          answer["error"] ? printable(answer["error"].text) : "it gave no answer");
  if (answer["transient"].text == "true") throw StoreError(message);
  throw AccessDenied(message);
}

}  // namespace mdsio::net
