// Maps each position to a stream, lane and draw. There is one Interleaving for each batching
// method.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "reader/order/mix.h"
#include "reader/order/settings.h"

namespace mdsio::order {

/// Gives each stream its count of positions. A method that needs whole batches of one stream adds
/// padding, which repeats draws. Not thread-safe.
class Interleaving {
 public:
  /// `group` is Leg::group.
  static std::unique_ptr<Interleaving> create(const Settings& settings,
                                              const std::vector<std::uint64_t>& counts,
                                              std::uint64_t group);
  virtual ~Interleaving() = default;

  virtual std::uint64_t size() const = 0;
  virtual void locate(std::span<const std::uint64_t> positions, std::span<DrawId> ids) = 0;
  /// How many different draws `lane` takes from `stream` before `position`.
  virtual std::uint64_t taken(std::uint32_t stream, std::uint32_t lane,
                              std::uint64_t position) const = 0;

  /// The size of a grain: consecutive positions that share a lane and go to one rank.
  virtual std::uint64_t grain() const { return 1; }
  /// The lane of the first grain of the step at `position`. Later grains cycle through the lanes.
  virtual std::uint64_t first_lane(std::uint64_t position) const = 0;
};

/// Splits `total` in proportion to `weights`; the largest remainders get what is left over.
std::vector<std::uint64_t> apportion(std::uint64_t total,
                                     const std::vector<std::uint64_t>& weights);

}  // namespace mdsio::order
