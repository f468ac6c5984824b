# Each folder below cpp/ is one GoogleTest program; cpp/support is linked into all of them.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Optimising the tests themselves would take longer than it saves.
add_compile_options(-O0 -UNDEBUG)

file(GLOB support CONFIGURE_DEPENDS cpp/support/*.cpp)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC mdsio GTest::gmock GTest::gtest_main rapidcheck)

# Only so that clang-tidy finds its flags. The install tests build it.
add_library(consumer OBJECT EXCLUDE_FROM_ALL consumer/main_job.cpp)
target_link_libraries(consumer PRIVATE mdsio::mdsio)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cpp cpp/*)
list(REMOVE_ITEM folders support)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS cpp/${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()

target_compile_definitions(order_test PRIVATE MDSIO_RELEASES="${CMAKE_CURRENT_SOURCE_DIR}/releases")

# The model test puts its own disk below the real local store: see disk.cpp and cluster.cpp there.
foreach(symbol fsync pwrite link linkat rename renameat2 unlink sync_file_range
        open stat statfs mkdir flock uname
        _ZNSt10filesystem7__cxx1118directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code
        _ZN5mdsio19sleep_interruptiblyENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE)
  target_link_options(model_test PRIVATE LINKER:--wrap=${symbol})
endforeach()

# `./run fuzz` feeds these targets for minutes, and upkeep_test for a moment.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC mdsio)
target_link_libraries(upkeep_test PRIVATE fuzz_targets)
add_executable(fuzz EXCLUDE_FROM_ALL fuzz/main/libfuzzer.cpp)
target_link_libraries(fuzz PRIVATE fuzz_targets)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

# A name that two headers define is an error here. The linker would take either one without a word.
get_property(libraries GLOBAL PROPERTY mdsio_libraries)
list(TRANSFORM libraries REPLACE "mdsio_(.*)" "${PROJECT_SOURCE_DIR}/\\1/*.h")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${libraries})
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${includes}")
add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_link_libraries(all_headers PRIVATE mdsio)
