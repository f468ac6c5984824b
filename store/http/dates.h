// Parses and formats the services' timestamps, independently of the locale.
#pragma once

#include <mdsio/store.h>

namespace mdsio::net {

/// Reads ISO 8601, an HTTP date, or seconds since 1970.
std::optional<Time> parse_time(std::string_view text);

/// "Fri, 24 May 2013 00:00:00 GMT"
std::string http_date(Time time);
/// "2013-05-24T00:00:00Z"
std::string iso_date(Time time);
/// "20130524T000000Z"
std::string compact_date(Time time);

}  // namespace mdsio::net
