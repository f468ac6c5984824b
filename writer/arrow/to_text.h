// Arrow values that the format keeps as text. These throw UnfitValue.
#pragma once

#include <string>

#include "writer/arrow/cell.h"

namespace mdsio {

/// As Python's str() of a Decimal: "1.50", "1E-7".
void append_decimal(std::string& out, const Cell& decimal);
/// A date, time, timestamp or duration in ISO 8601, with all the digits of its unit.
void append_time(std::string& out, const Cell& time);
/// As Python's json module would write it. Decimals and times are strings, and a map is an object
/// if its keys are text, else a list of pairs.
void append_json(std::string& out, const Cell& cell);

}  // namespace mdsio
