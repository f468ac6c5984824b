#include "cli/programs.h"

int main(int argc, char** argv) { return mdsio::cli::run_merge_index({argv + 1, argv + argc}); }
