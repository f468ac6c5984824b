// A transfer for which the caller waits. Thread-safe.
#pragma once

#include "store/http/transfer.h"

namespace mdsio::net {

/// Calls `receiver` and reads the request's payload on this thread, so both may be slow: that holds
/// up no other transfer, and does not count towards `stall_timeout`.
/// Throws what `receiver`, the payload or check_interrupt() throws.
TransferResult transfer(const Request& request, const Route& route, Milliseconds stall_timeout,
                        Receiver* receiver);

}  // namespace mdsio::net
