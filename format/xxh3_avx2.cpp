// CMakeLists.txt gives this file its instruction set.
#include "format/xxh3_loops.h"

const mdsio::Xxh3Loops mdsio::kXxh3Avx2 = kXxh3Loops;
