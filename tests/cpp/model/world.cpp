#include "tests/cpp/model/world.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio::test {

struct World::Attempt {
  enum Outcome { kDone, kFailed, kUnknown };

  // The states that this can have made of those in `before`.
  std::set<State> after(const std::set<State>& before) const {
    std::set<State> states = outcome == kDone ? std::set<State>() : before;
    const auto add = [&](const std::function<void(State&)>& change) {
      for (State state : before) {
        change(state);
        states.insert(std::move(state));
      }
    };
    if (outcome != kFailed) add(operation->apply);
    if (outcome != kDone) std::ranges::for_each(operation->steps, add);
    return states;
  }

  const Operation* operation = nullptr;
  Outcome outcome = kDone;
  std::string error;
  std::string violation;
  Operation::Seen seen;
};

namespace {

std::string describe(const Operation& operation) {
  return cat(kFolders[operation.dataset], ": ", operation.name);
}

std::string describe(const Trouble& trouble) {
  std::string text = trouble.host ? cat(" on host ", *trouble.host) : "";
  if (trouble.fault) {
    text += cat(", ", trouble.fault->index() == 0 ? "StoreFault " : "DiskFault ",
                std::visit([](auto kind) { return static_cast<int>(kind); }, *trouble.fault),
                " at ", trouble.fault_at);
  }
  if (trouble.rival) text += cat(", rival at ", trouble.rival_at, ": ", describe(*trouble.rival));
  return text;
}

Ids sorted(Ids ids) {
  std::ranges::sort(ids);
  return ids;
}

}  // namespace

World::Attempt World::attempt(const Operation& operation, const Location& location) {
  Attempt result{&operation};
  try {
    result.seen = operation.run(location);
  } catch (const UnknownOutcome& error) {
    result = {&operation, Attempt::kUnknown, error.what()};
  } catch (const Error& error) {
    result = {&operation, Attempt::kFailed, error.what()};
  } catch (const std::exception& error) {
    result.violation = error.what();
  }
  if (disk_.dead()) result.outcome = Attempt::kUnknown;
  return result;
}

World::Struck World::step(const Operation& operation, const Trouble& trouble) {
  model_.history += cat(describe(operation), describe(trouble), '\n');
  std::optional<Attempt> rival;
  TroubledStore::Script script{.fault_at = trouble.fault_at,
                               .rival_at = trouble.rival_at,
                               .local = trouble.local || !operation.only_reads};
  const auto run_rival = [&] {
    if (trouble.host) cluster_.run_on((*trouble.host + 1) % Cluster::kHosts);
    rival = attempt(*trouble.rival, root_ / kFolders[trouble.rival->dataset]);
    cluster_.run_on(trouble.host);
  };
  if (trouble.rival && trouble.host) disk_.interpose(run_rival, trouble.rival_at);
  if (trouble.rival && !trouble.host) script.rival = run_rival;
  if (trouble.fault && std::holds_alternative<StoreFault>(*trouble.fault)) {
    script.fault = std::get<StoreFault>(*trouble.fault);
  } else if (trouble.fault) {
    disk_.arm(std::get<DiskFault>(*trouble.fault), trouble.fault_at);
  }
  const auto store = std::make_shared<TroubledStore>(
      Location(root_ / kFolders[operation.dataset]).open(), std::move(script));
  cluster_.run_on(trouble.host);
  Attempt main = attempt(operation, store);
  disk_.interpose(nullptr);
  const bool store_failed = store->finish();
  cluster_.run_on(std::nullopt);
  const Struck struck{disk_.recover() || store_failed, rival.has_value()};

  std::vector<const Attempt*> attempts = {&main};
  if (rival) attempts.push_back(&*rival);
  for (const Attempt* one : attempts) {
    model_.history += cat("  ", one->error.empty() ? "ok" : one->error, '\n');
    if (!one->violation.empty()) throw Violation(one->violation);
    if (one->operation->collects && model_.bookmark) model_.bookmark->may_be_collected = true;
  }
  const bool rival_excuses = rival && (!operation.only_reads || rival->operation->collects);
  if (main.outcome != Attempt::kDone && !struck.fault && !rival_excuses && !operation.may_fail) {
    throw Violation("it failed for no reason");
  }

  // Either of two operations may have taken effect first, or the rival within a job's run.
  const std::set<State> before = {model_.state};
  std::set<State> allowed = main.after(before);
  std::set<State> passed = allowed;
  if (rival) {
    Attempt begun = main;
    begun.outcome = Attempt::kFailed;
    const std::set<State> rival_first = rival->after(begun.after(before));
    allowed = rival->after(allowed);
    allowed.merge(main.after(rival_first));
    passed.insert(rival_first.begin(), rival_first.end());
  }
  if (main.outcome == Attempt::kDone && main.seen.epoch) {
    judge_read(main, passed);
    if (model_.bookmark && rival) model_.bookmark->may_be_collected |= rival->operation->collects;
  }

  const bool power_cut = struck.fault && trouble.fault == Fault(DiskFault::kPowerCut);
  if (!power_cut) compare(allowed);
  for (std::size_t i = 0; i < kFolders.size(); ++i) {
    std::set<Contents>& since = model_.since_promise[i];
    const bool promised = std::ranges::any_of(attempts, [&](const Attempt* one) {
      return one->outcome == Attempt::kDone && one->operation->makes_durable &&
             one->operation->dataset == i;
    });
    if (promised) since.clear();
    // Every allowed state holds what was promised; those on the way to them need not.
    for (const State& state : allowed) since.insert(state[i]);
    for (const State& state : promised ? allowed : passed) since.insert(state[i]);
  }
  if (power_cut) compare_after_cut();
  return struck;
}

void World::judge_read(const Attempt& read, const std::set<State>& states) {
  const Ids ids = sorted(*read.seen.epoch);
  if (std::ranges::none_of(states,
                           [&](const State& state) { return sorted(state[0].ids) == ids; })) {
    throw Violation("the epoch was " + describe(ids));
  }
  model_.bookmark = read.seen.bookmark;
}

void World::compare(const std::set<State>& allowed) {
  for (std::size_t i = 0; i < kFolders.size(); ++i) model_.state[i] = observe(root_ / kFolders[i]);
  if (allowed.contains(model_.state)) return;
  const auto list = [](const State& state) {
    return cat(describe(state[0]), ' ', describe(state[1]), ' ', describe(state[2]), '\n');
  };
  std::string message = cat("the datasets hold\n", list(model_.state), "but may hold only\n");
  for (const State& state : allowed) message += list(state);
  throw Violation(message);
}

void World::compare_after_cut() {
  cluster_.restart();
  // A checkpoint of a commit that was never promised may be of data that is gone.
  model_.bookmark.reset();
  for (std::size_t i = 0; i < kFolders.size(); ++i) {
    const Contents& contents = model_.state[i] = observe(root_ / kFolders[i]);
    if (!model_.since_promise[i].contains(contents)) {
      throw Violation(cat("after the power cut ", kFolders[i], " holds ", describe(contents),
                          ", not ", describe(*model_.since_promise[i].begin())));
    }
    model_.since_promise[i] = {contents};
  }
}

void World::cut_power() {
  model_.history += "power cut\n";
  disk_.cut_power();
  compare_after_cut();
}

void World::restore(const Saved& saved) {
  disk_.restore(saved.image);
  cluster_.restart();
  model_ = saved.model;
  for (std::size_t i = 0; i < kFolders.size(); ++i) model_.since_promise[i] = {model_.state[i]};
}

}  // namespace mdsio::test
