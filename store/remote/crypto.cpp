#include "store/remote/crypto.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include <mdsio/error.h>

#include "format/openssl_call.h"

namespace mdsio::net {
namespace {

const unsigned char* in(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* out(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

template <class T, class Free>
std::unique_ptr<T, Free> own(T* pointer, Free free) {
  return {pointer, free};
}

}  // namespace

std::string hmac_sha256(Bytes key, Bytes message) {
  const OpenSslCall call;
  std::string digest(32, '\0');
  if (HMAC(EVP_sha256(), key.data(), key.size(), in(message), message.size(), out(digest),
           nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute HMAC-SHA256");
  }
  return digest;
}

std::optional<std::string> sign_rsa_sha256(std::string_view pem, Bytes message) {
  const OpenSslCall call;
  const auto source = own(BIO_new_mem_buf(pem.data(), pem.size()), BIO_free);
  // Without this OpenSSL would ask at the terminal for the password of an encrypted key.
  pem_password_cb* no_password = [](char*, int, int, void*) { return -1; };
  const auto key =
      own(PEM_read_bio_PrivateKey(source.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  const auto context = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(key ? EVP_PKEY_get_size(key.get()) : 0, '\0');
  std::size_t size = signature.size();
  if (!key || !context ||
      EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), out(signature), &size, in(message), message.size()) != 1) {
    ERR_clear_error();
    return {};
  }
  signature.resize(size);
  return signature;
}

std::string base64(Bytes bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(out(text), in(bytes), bytes.size()));
  return text;
}

std::string base64_url(Bytes bytes) {
  std::string text = base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(out(bytes), in(text), text.size());
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size < padding) return {};
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace mdsio::net
