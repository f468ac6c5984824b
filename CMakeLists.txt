cmake_minimum_required(VERSION 3.25)
project(mdsio VERSION 0.2.0 LANGUAGES CXX)

option(MDSIO_PYTHON "Build the Python extension modules" OFF)
option(MDSIO_DEVELOP "Build the tests, examples and benchmarks" OFF)
option(MDSIO_WERROR "Treat warnings as errors" ${MDSIO_DEVELOP})
option(MDSIO_UNITY "Compile several sources at a time, which is quicker for a whole build" ON)
set(MDSIO_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(PROJECT_IS_TOP_LEVEL)
  # The level that is tested and measured.
  string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Most of a source's time goes to the headers and templates that its neighbours need too.
set(CMAKE_UNITY_BUILD ${MDSIO_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# -Wrestrict and -Wmaybe-uninitialized fire inside g++ 12's own std::string and std::optional.
# -Wsubobject-linkage takes the sources of a unity build for headers.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# An order must be the same on every processor, so no sum may be rounded differently on one that
# can fuse it with a product. And the sign of char is the one with which all tests run.
add_compile_options(-ffp-contract=off -fsigned-char)
if(MDSIO_WERROR)
  add_compile_options(-Werror)
endif()
if(MDSIO_SANITIZE)
  add_compile_options(-fsanitize=${MDSIO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MDSIO_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/link_dependencies.cmake)
include(cmake/mdsio_library.cmake)
# Boost 1.74 or later. A package of its headers alone may lack the files for find_package().
find_path(MDSIO_BOOST_INCLUDE_DIR boost/asio.hpp REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(xxhash REQUIRED libxxhash>=0.8) # Only its header is used.

mdsio_library(base PRIVATE simdjson::simdjson Threads::Threads)
mdsio_library(format PUBLIC mdsio_base
              PRIVATE PkgConfig::mdsio_codecs BZip2::BZip2 Snappy::snappy OpenSSL::Crypto)
target_include_directories(mdsio_format SYSTEM PUBLIC "$<BUILD_INTERFACE:${xxhash_INCLUDE_DIRS}>")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(format/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
  # g++ 12 warns of its own AVX-512 header.
  set_source_files_properties(format/xxh3_avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f;-Wno-uninitialized")
endif()
mdsio_library(store PUBLIC mdsio_format PRIVATE CURL::libcurl pugixml::pugixml OpenSSL::Crypto)
mdsio_library(index PUBLIC mdsio_store PRIVATE simdjson::simdjson)
mdsio_library(upload PUBLIC mdsio_store)
mdsio_library(reader PUBLIC mdsio_index)
mdsio_library(writer PUBLIC mdsio_reader mdsio_upload)
mdsio_library(ingest PUBLIC mdsio_writer
  PRIVATE simdjson::simdjson Iconv::Iconv PkgConfig::mdsio_archives)
mdsio_library(maintain PUBLIC mdsio_ingest PRIVATE PkgConfig::mdsio_sqlite)
mdsio_library(export PUBLIC mdsio_maintain)
foreach(target mdsio_base mdsio_store mdsio_maintain)
  target_include_directories(${target} SYSTEM PRIVATE ${MDSIO_BOOST_INCLUDE_DIR})
endforeach()

add_library(mdsio INTERFACE)
add_library(mdsio::mdsio ALIAS mdsio)
target_link_libraries(mdsio INTERFACE mdsio_ingest mdsio_export)

if(MDSIO_PYTHON)
  include(cmake/python_module.cmake)
  add_subdirectory(python)
endif()
add_subdirectory(cli)
if(MDSIO_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
