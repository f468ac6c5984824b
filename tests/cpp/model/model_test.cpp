// Seeded random work by several writers, under every fault, against a list in memory.
// MDSIO_MODEL_FAULTS sets how many faults each test strikes, and MDSIO_MODEL_SEED its first seed.
#include <cstdlib>
#include <iostream>

#include <mdsio/warning.h>

#include "tests/cpp/model/world.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

constexpr Fault kErrors[] = {StoreFault::kFail, StoreFault::kLostReply,  StoreFault::kLostRetry,
                             StoreFault::kLate, StoreFault::kOutOfSpace, StoreFault::kOutage,
                             DiskFault::kKill,  DiskFault::kPowerCut,    DiskFault::kError,
                             DiskFault::kFull};

unsigned setting(const char* name, unsigned otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoul(text);
}

// The datasets of one seed.
class Run {
 public:
  explicit Run(unsigned seed)
      : random_(seed), world_(disk_.path(), seed), source_(disk_.path(), cache_.path(), seed) {}

  unsigned faults() const { return faults_; }
  const std::string& history() const { return world_.model().history; }

  void wander() {
    for (int i = 0; i < 40; ++i) {
      Trouble trouble = with_rival(below(2) == 0);
      if (below(5) != 0) trouble.fault = kErrors[below(std::size(kErrors))];
      trouble.fault_at = below(trouble.fault && trouble.fault->index() == 1 ? 16 : 6);
      step(any(), trouble);
      if (below(6) == 0) world_.cut_power();
    }
  }

  // The hosts take turns at random, each with what it has cached. Then a rival on another host
  // comes before each system call of one operation.
  void roam() {
    for (int i = 0; i < 30; ++i) {
      Trouble trouble = with_rival(below(2) == 0);
      if (below(5) != 0) trouble.fault = kErrors[below(std::size(kErrors))];
      trouble.fault_at = below(trouble.fault && trouble.fault->index() == 1 ? 30 : 6);
      trouble.rival_at = below(30);
      trouble.host = below(Cluster::kHosts);
      step(any(), trouble);
    }
    world_.cut_power();
    const Operation operation = source_.change(world_.model().state);
    const World::Saved start = world_.save();
    Trouble trouble = with_rival(true);
    trouble.host = 0;
    for (trouble.rival_at = 0; step(operation, trouble).rival;) {
      world_.restore(start);
      // A wait for a dead host's lock makes thousands of calls, all alike.
      trouble.rival_at += trouble.rival_at < 400 ? 1 : trouble.rival_at / 8;
    }
  }

  // Takes one operation, and lets each fault and a rival strike at each of its steps in turn.
  void sweep() {
    for (unsigned i = below(10); i != 0; --i) step(any(), {});
    const Operation operation = any();
    const World::Saved start = world_.save();
    const Trouble rival = with_rival(true);
    const auto strikes = [&](const Trouble& trouble) {
      world_.restore(start);
      const World::Struck struck = step(operation, trouble);
      // Whatever was left behind must not be in the next writer's way.
      if (below(2) == 0) step(source_.change(world_.model().state), {});
      world_.cut_power();
      return struck.fault || struck.rival;
    };
    for (const Fault& fault : kErrors) {
      for (Trouble trouble{.fault = fault, .local = rival.local}; strikes(trouble);) {
        ++trouble.fault_at;
      }
    }
    Trouble trouble = rival;
    for (trouble.rival_at = 0; strikes(trouble);) ++trouble.rival_at;
  }

 private:
  unsigned below(std::size_t count) { return random_() % count; }
  Operation any() { return source_.any(world_.model().state, world_.model().bookmark); }

  Trouble with_rival(bool wanted) {
    Trouble trouble{.rival_at = below(7), .local = below(2) == 0};
    if (wanted) trouble.rival = source_.change(world_.model().state);
    return trouble;
  }

  World::Struck step(const Operation& operation, const Trouble& trouble) {
    const World::Struck struck = world_.step(operation, trouble);
    faults_ += struck.fault ? 1 : 0;
    const bool collects = operation.collects || (struck.rival && trouble.rival->collects);
    if (collects && struck.fault && trouble.fault == Fault(DiskFault::kFull)) {
      source_.allow_for_unlogged_gc();
    }
    return struck;
  }

  TempFolder disk_;
  TempFolder cache_;
  std::mt19937 random_;
  World world_;
  OperationSource source_;
  unsigned faults_ = 0;
};

// The count leaves out rivals, and the power cuts between operations. Work that has many of those
// strikes only one in `share` of the faults.
void strike(void (Run::*work)(), unsigned share = 1) {
  set_warning_handler([](const std::string&) {});
  unsigned faults = 0;
  for (unsigned seed = setting("MDSIO_MODEL_SEED", 1);
       faults < setting("MDSIO_MODEL_FAULTS", 600) / share; ++seed) {
    Run run(seed);
    try {
      (run.*work)();
    } catch (const Violation& violation) {
      FAIL() << "Violation with seed " << seed << ", after\n" << run.history() << violation.what();
    }
    faults += run.faults();
  }
  std::cout << faults << " faults struck\n";
}

TEST(Model, RandomFaultsAndRivalsKeepEveryPromise) { strike(&Run::wander); }

TEST(Model, AFaultAtEveryStepInTurnKeepsEveryPromise) { strike(&Run::sweep); }

TEST(Model, WritersOnSeveralHostsKeepEveryPromise) { strike(&Run::roam, 4); }

}  // namespace
}  // namespace mdsio::test
