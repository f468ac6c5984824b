// Numbers the steps of a run from 0, through its epochs and its changes of batch size. No I/O.
#pragma once

#include <span>
#include <vector>

#include "reader/order/settings.h"

namespace mdsio {

/// A part of a run in which neither the global batch nor the size of the epochs changes.
struct Period {
  std::uint64_t step = 0, epoch = 0, position = 0;  ///< Where it begins.
  std::uint64_t batch = 1;
  std::uint64_t epoch_size = 0;  ///< With any skipped positions.
};

/// The positions of one step.
struct StepPlace {
  std::uint64_t epoch = 0, begin = 0, end = 0;
};

/// A view of its arguments. The first period begins with the run, and the last has no end.
class StepCount {
 public:
  StepCount(std::span<const Period> periods, std::span<const order::Skip> skips)
      : periods_(periods), skips_(skips) {}

  /// The steps before `position`.
  std::uint64_t step_at(std::uint64_t epoch, std::uint64_t position) const;
  /// Throws OutOfRange if the run never gets there.
  StepPlace place_of(std::uint64_t step) const;
  /// These two count skipped positions too.
  std::uint64_t epoch_size(std::uint64_t epoch) const;
  std::uint64_t positions_before(std::uint64_t epoch) const;

  /// The periods of a run that goes on with `next`, whose step is to be found.
  std::vector<Period> continued(Period next) const;
  /// The same positions of the run as the skips, in the epochs of `periods`.
  std::vector<order::Skip> skips_in(std::span<const Period> periods) const;
  /// The skips of a run that leaves out `steps` as well.
  std::vector<order::Skip> skipping(std::span<const std::uint64_t> steps) const;

 private:
  std::uint64_t steps_in(const Period& period, std::uint64_t epoch, std::uint64_t position) const;
  std::uint64_t kept(const Period& period, std::uint64_t epoch) const;

  std::span<const Period> periods_;
  std::span<const order::Skip> skips_;
};

}  // namespace mdsio
