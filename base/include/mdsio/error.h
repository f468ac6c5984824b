// The exceptions that mdsio throws. Each message names the place and the cause, and holds no
// secret.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace mdsio {

/// The base of all of them.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong setting or call.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A value that its column cannot hold. The sample is not written, and the writer stays usable.
class InvalidValue : public InvalidArgument {
 public:
  InvalidValue(const std::string& message, std::string column)
      : InvalidArgument(message), column_(std::move(column)) {}
  const std::string& column() const { return column_; }

 private:
  std::string column_;
};

/// A sample number past the end.
class OutOfRange : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// Stored bytes that are damaged, or that are not MDS.
class CorruptData : public Error {
 public:
  using Error::Error;
};

/// Another writer's change conflicts with this one. Nothing was published.
class Conflict : public Error {
 public:
  using Error::Error;
};

/// A disk or a service failed or refused.
class StoreError : public Error {
 public:
  using Error::Error;
};

/// A dataset, a shard or an input is missing.
class NotFound : public StoreError {
 public:
  using StoreError::StoreError;
};

/// A dataset, a file, a tag, a view or a column of that name exists.
class AlreadyExists : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Credentials are missing or were refused. Trying again does not help.
class AccessDenied : public StoreError {
 public:
  using StoreError::StoreError;
};

/// A commit may or may not have been published. The dataset is consistent either way.
class UnknownOutcome : public StoreError {
 public:
  using StoreError::StoreError;
};

/// A wait ended because its work was cancelled, or by Ctrl-C.
class Interrupted : public Error {
 public:
  using Error::Error;
};

}  // namespace mdsio
