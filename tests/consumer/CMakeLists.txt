# A project of its own, built by the tests against an installed mdsio.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(mdsio 0.1 REQUIRED)
add_executable(main_job main_job.cpp)
target_link_libraries(main_job PRIVATE mdsio::mdsio)
