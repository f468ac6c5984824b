// `mds tag` and `mds revert`.
#include <mdsio/tags.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {

void run_tag(Command command) {
  std::string dataset, name;
  bool remove = false, json = false;
  RevisionOptions options;
  command.dataset(dataset)
      .option("NAME", name, "The tag; `mds info` lists them", Need::kRequired)
      .revision("--revision", options.revision, options.tag, "By default the newest")
      .flag("--remove", remove, "Remove the tag, and leave what only it held for gc")
      .json(json)
      .storage(options.storage)
      .example("mds tag s3://bucket/corpus paper-v1")
      .parse();

  if (remove) {
    if (options.revision || !options.tag.empty()) throw UsageError("--remove takes no --revision");
    remove_tag(dataset, name, options.storage);
    return print(json ? "{}\n" : cat("Removed the tag ", quote(name), ".\n"));
  }
  const TaggedRevision tag = add_tag(dataset, name, options);
  if (json) return print(json_report(tag));
  print(cat("Revision ", tag.revision, ", with ", counted(tag.samples, "sample"), ", has the tag ",
            quote(name), ".\n"));
}

void run_revert(Command command) {
  std::string dataset;
  bool dry_run = false, json = false;
  RevisionOptions to;
  command.dataset(dataset)
      .revision("--to", to.revision, to.tag, "The revision to restore; `mds log` shows them",
                Need::kRequired)
      .flag("--dry-run", dry_run, "Only report")
      .json(json)
      .storage(to.storage)
      .example("mds revert s3://bucket/corpus --to 41")
      .parse();

  const RevertResult result = revert(dataset, to, dry_run);
  if (json) return print(json_report(result, dry_run));
  if (result.restored == result.revision) return print("Nothing to do.\n");
  const auto report_removed = [&](std::string_view kind, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      print(cat(dry_run ? "Would remove" : "Removed", " the ", kind, ' ', quote(name), ".\n"));
    }
  };
  report_removed("view", result.removed_views);
  report_removed("added column", result.removed_columns);
  print(cat(dry_run ? "Would restore" : "Restored", " revision ", result.restored, ": ",
            counted(result.samples, "sample"), " in place of ",
            counted(result.samples_before, "sample"), ".\n"));
  if (dry_run) return;
  print(cat("This is revision ", result.revision, ". Until `mds gc` removes the old files, `--to ",
            result.revision - 1, "` undoes it.\n"));
}

}  // namespace mdsio::cli
