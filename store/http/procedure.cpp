#include "store/http/procedure.h"

#include "base/wait.h"
#include "store/http/blocking_transfer.h"

namespace mdsio::net {

void Step::run() const {
  if (const auto* send = std::get_if<Send>(&what)) {
    send->result = transfer(send->request, send->route, send->stall_timeout, send->receiver);
  } else if (const auto* duration = std::get_if<Sleep>(&what)) {
    sleep_interruptibly(*duration);
  } else {
    std::get<Work>(what)();
  }
}

}  // namespace mdsio::net
