# Each source file is a program, built as bin/bench_NAME.
find_package(benchmark REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE mdsio::mdsio benchmark::benchmark)
endforeach()
