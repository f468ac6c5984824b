#include "store/async_read.h"

#include "base/executor.h"
#include "base/gate.h"
#include "store/access.h"
#include "store/http/background_job.h"
#include "store/remote/remote_store.h"

namespace mdsio {
namespace {

struct ReadThreads : TaskGroup {
  ReadThreads() : TaskGroup(16) {}
};

// One call of a Store, in both of its forms.
class Operation : public net::StepSource {
 public:
  Operation(std::shared_ptr<Store> store, std::string key)
      : store_(std::move(store)),
        key_(std::move(key)),
        remote_key_(key_),
        remote_(dynamic_cast<net::RemoteStore*>(&whole_store(*store_, remote_key_))) {}

  /// Whether next() can be used.
  bool has_steps() const { return remote_ != nullptr; }
  /// Makes the blocking call.
  virtual void run(const Gate& gate) = 0;

 protected:
  std::shared_ptr<Store> store_;
  std::string key_;
  std::string remote_key_;
  net::RemoteStore* remote_;
};

class Read final : public Operation {
 public:
  Read(std::shared_ptr<Store> store, std::string key, Range range, ReadCallbacks callbacks)
      : Operation(std::move(store), std::move(key)),
        range_(range),
        callbacks_(std::move(callbacks)) {}
  Read(const Read&) = delete;
  Read& operator=(const Read&) = delete;

  void run(const Gate& gate) override {
    store_->read(key_, range_, [&](std::uint64_t offset, Bytes bytes) {
      if (gate.is_closed()) throw Interrupted("the read was cancelled");
      callbacks_.on_bytes(offset, bytes);
    });
  }

  const net::Step* next() override {
    if (!steps_) {
      steps_.emplace(remote_->read_steps(remote_key_, range_, callbacks_.on_bytes, on_object_));
    }
    const net::Step* step = steps_->next();
    if (step == nullptr) steps_->result();
    return step;
  }

  void on_done(std::exception_ptr error) override { callbacks_.on_done(std::move(error)); }

 private:
  Range range_;
  ReadCallbacks callbacks_;
  std::function<void(const ObjectInfo&)> on_object_ = [this](ObjectInfo info) {
    info.key = key_;
    if (callbacks_.on_object) callbacks_.on_object(info);
  };
  std::optional<net::Procedure<std::uint64_t>> steps_;
};

class Stat final : public Operation {
 public:
  Stat(std::shared_ptr<Store> store, std::string key, StatCallback callback)
      : Operation(std::move(store), std::move(key)), callback_(std::move(callback)) {}

  void run(const Gate& /*gate*/) override { info_ = store_->stat(key_); }

  const net::Step* next() override {
    if (!steps_) steps_.emplace(remote_->stat_steps(remote_key_));
    const net::Step* step = steps_->next();
    if (step == nullptr) info_ = steps_->result();
    return step;
  }

  void on_done(std::exception_ptr error) override {
    if (info_) info_->key = key_;
    callback_(std::move(info_), std::move(error));
  }

 private:
  StatCallback callback_;
  std::optional<ObjectInfo> info_;
  std::optional<net::Procedure<std::optional<ObjectInfo>>> steps_;
};

// An operation on one of the shared threads.
class ThreadJob final : public net::BackgroundJob {
 public:
  static std::shared_ptr<BackgroundJob> start(Operation& operation) {
    auto job = std::make_shared<ThreadJob>();
    process_singleton<ReadThreads>().post([job, work = &operation] { job->run(work); });
    return job;
  }

  void cancel() override { gate_.close(); }

 private:
  void run(Operation* operation) {
    const StopScope scope(gate_.token());
    gate_.run([&] {
      std::exception_ptr error;
      try {
        operation->run(gate_);
      } catch (...) {
        error = std::current_exception();
      }
      if (!gate_.is_closed()) operation->on_done(std::move(error));
    });
  }

  Gate gate_;
};

// It owns the store and the callbacks, so that they die on the caller's thread. Their destructors
// may need the host's lock, for which the event loop must not wait.
class Pending final : public PendingRequest {
 public:
  explicit Pending(std::unique_ptr<Operation> operation) {
    State& state = state_.get_or_create();
    state.operation = std::move(operation);
    state.job = state.operation->has_steps() ? net::BackgroundJob::start(*state.operation)
                                             : ThreadJob::start(*state.operation);
  }
  ~Pending() override {
    if (const State* state = state_.get()) state->job->cancel();
  }

 private:
  struct State {
    std::unique_ptr<Operation> operation;
    std::shared_ptr<net::BackgroundJob> job;
  };

  ProcessLocal<State> state_;
};

}  // namespace

std::unique_ptr<PendingRequest> start_read(const std::shared_ptr<Store>& store, std::string key,
                                           Range range, ReadCallbacks callbacks) {
  return std::make_unique<Pending>(
      std::make_unique<Read>(store, std::move(key), range, std::move(callbacks)));
}

std::unique_ptr<PendingRequest> start_stat(const std::shared_ptr<Store>& store, std::string key,
                                           StatCallback on_done) {
  return std::make_unique<Pending>(
      std::make_unique<Stat>(store, std::move(key), std::move(on_done)));
}

}  // namespace mdsio
