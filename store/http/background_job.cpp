#include "store/http/background_job.h"

#include "base/gate.h"
#include "store/http/event_loop.h"

namespace mdsio::net {
namespace {

// They find and renew credentials. One does so for a store, and the others wait for it.
struct WorkThreads : TaskGroup {
  WorkThreads() : TaskGroup(4) {}
};

// The source and its steps belong to the caller, and are touched only inside the gate.
class Job final : public BackgroundJob,
                  public TransferHandler,
                  public std::enable_shared_from_this<Job> {
 public:
  explicit Job(StepSource& source) : source_(source) {}

  void advance_on_loop() {
    loop_.post([self = shared_from_this()] { self->advance(); });
  }

  void cancel() override {
    gate_.close();
    if (!is_waiting_on_loop_) return;
    try {
      loop_.post([self = shared_from_this()] {
        self->timer_.cancel();
        if (const auto transfer = self->transfer_.lock()) transfer->cancel();
      });
    } catch (const Error&) {
      // Ignored: a loop without a thread has nothing left to cancel.
    }
  }

 private:
  // Runs `work` inside the gate, and ends the job if it throws or returns false.
  template <class Work>
  void attempt(const Work& work) {
    gate_.run([&] {
      std::exception_ptr error;
      try {
        is_waiting_on_loop_ = false;
        if (work()) return;
      } catch (...) {
        error = std::current_exception();
      }
      source_.on_done(std::move(error));
    });
  }

  void advance() {
    attempt([&] { return begin_next_step(); });
  }

  bool begin_next_step() {
    const Step* step = source_.next();
    if (step == nullptr) return false;
    const auto self = shared_from_this();
    if (const auto* work = std::get_if<Step::Work>(&step->what)) {
      process_singleton<WorkThreads>().post([self, work] { self->do_work(work); });
      return true;
    }
    if (const auto* duration = std::get_if<Step::Sleep>(&step->what)) {
      timer_.expires_after(*duration);
      timer_.async_wait([self](const boost::system::error_code&) { self->advance(); });
    } else {
      send_ = &std::get<Step::Send>(step->what);
      const auto transfer = Transfer::create(send_->request, send_->route, send_->stall_timeout,
                                             send_->receiver != nullptr);
      transfer_ = transfer;
      // Outside the gate, because a transfer that cannot start ends at once.
      loop_.post([self, transfer] { transfer->start(self); });
    }
    is_waiting_on_loop_ = true;
    return true;
  }

  void do_work(const Step::Work* work) {
    const StopScope scope(gate_.token());
    std::exception_ptr error;
    gate_.run([&] {
      try {
        (*work)();
      } catch (...) {
        error = std::current_exception();
      }
    });
    if (gate_.is_closed()) return;
    try {
      if (!error) return advance_on_loop();
    } catch (const Error&) {
      error = std::current_exception();
    }
    gate_.run([&] { source_.on_done(std::move(error)); });
  }

  void on_head(const Response& head) override {
    gate_.run([&] { send_->receiver->begin(head); });
  }

  Flow on_body(Bytes bytes) override {
    bool wants_more = false;
    gate_.run([&] { wants_more = send_->receiver->take(bytes); });
    return wants_more ? Flow::kGoOn : Flow::kStop;
  }

  std::size_t on_upload(std::uint64_t /*offset*/, std::span<char> /*out*/) override {
    throw InvalidArgument("a request in the background cannot have a body");
  }

  void on_end(TransferResult result, std::exception_ptr error) override {
    attempt([&] {
      if (error) std::rethrow_exception(std::exchange(error, nullptr));
      send_->result = std::move(result);
      return begin_next_step();
    });
  }

  EventLoop& loop_ = EventLoop::get();
  Gate gate_;
  StepSource& source_;
  const Step::Send* send_ = nullptr;
  bool is_waiting_on_loop_ = false;
  // These two are for the loop's thread.
  boost::asio::steady_timer timer_{loop_.context()};
  std::weak_ptr<Transfer> transfer_;
};

}  // namespace

std::shared_ptr<BackgroundJob> BackgroundJob::start(StepSource& source) {
  auto job = std::make_shared<Job>(source);
  job->advance_on_loop();
  return job;
}

}  // namespace mdsio::net
