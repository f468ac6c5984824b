#include <mdsio/views.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "cli/sample_list.h"
#include "maintain/json_report.h"

namespace mdsio::cli {

void run_view(Command command) {
  std::string dataset, name;
  SampleListArguments list;
  bool remove = false, json = false;
  ViewOptions options;
  command.dataset(dataset)
      .option("NAME", name, "The view. With nothing more, it is extended to appended samples",
              Need::kRequired)
      .option("--where SQL", options.where,
              "Keep the samples for which this SQL expression is true")
      .option("--unique COLUMN", options.unique,
              "Keep only the first of the samples that share this column's value");
  list.declare(command);
  command
      .revision("--revision", options.revision, options.tag,
                "The revision in which the numbers were chosen; by default the newest")
      .flag("--replace", options.replace, "Make the view anew if it exists")
      .flag("--remove", remove, "Remove the view")
      .json(json)
      .storage(options.storage)
      .example(
          "mds view s3://bucket/corpus good --where \"score > 0.8 and meta->>'lang' = 'en'\"\n"
          "mds view s3://bucket/corpus validation --where \"bucket(user_id) < 0.01\"")
      .parse();

  options.samples = list.read();
  if (remove) {
    if (options.where || options.unique || options.samples || options.replace) {
      throw UsageError("--remove takes only the view's name");
    }
    remove_view(dataset, name, options.storage);
    return print(json ? "{}\n" : cat("Removed the view ", quote(name), ".\n"));
  }
  ProgressLine progress;
  options.on_progress = progress.for_samples("Read");
  const ViewResult result = make_view(dataset, name, options);
  ProgressLine::erase();
  if (json) return print(json_report(result));
  print(cat("The view ", quote(name), " holds ", counted(result.samples, "sample"),
            result.added == result.samples ? "" : cat(" (", counted(result.added, "new one"), ')'),
            " out of ", counted(result.covered, "sample"), ".\n"));
}

}  // namespace mdsio::cli
