#include "cli/programs.h"

int main(int argc, char** argv) { return mdsio::cli::run_mds({argv + 1, argv + argc}); }
