cmake_minimum_required(VERSION 3.25)
project(mdsio VERSION 0.1.0 LANGUAGES CXX)

option(MDSIO_PYTHON "Build the Python extension module" OFF)
option(MDSIO_DEVELOP "Build the tests, examples and benchmarks, with warnings as errors" OFF)
option(MDSIO_WERROR "Treat warnings as errors" OFF)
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
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# -Wrestrict and -Wmaybe-uninitialized fire inside g++ 12's own std::string and std::optional.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(MDSIO_DEVELOP OR MDSIO_WERROR)
  add_compile_options(-Werror)
endif()
if(MDSIO_SANITIZE)
  add_compile_options(-fsanitize=${MDSIO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MDSIO_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/link_dependencies.cmake)
include(cmake/mdsio_library.cmake)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)

mdsio_library(format
  PRIVATE PkgConfig::mdsio_codecs BZip2::BZip2 OpenSSL::Crypto)
mdsio_library(store PUBLIC mdsio_format
  PRIVATE $<BUILD_INTERFACE:Boost::headers> CURL::libcurl pugixml::pugixml OpenSSL::Crypto
          Threads::Threads)
mdsio_library(index PUBLIC mdsio_store PRIVATE simdjson::simdjson)
mdsio_library(upload PUBLIC mdsio_store)
mdsio_library(writer PUBLIC mdsio_index mdsio_upload PRIVATE simdjson::simdjson)
mdsio_library(reader PUBLIC mdsio_index)

add_library(mdsio INTERFACE)
add_library(mdsio::mdsio ALIAS mdsio)
target_link_libraries(mdsio INTERFACE mdsio_writer mdsio_reader)

add_subdirectory(cli)
if(MDSIO_PYTHON)
  add_subdirectory(python)
endif()
if(MDSIO_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
