file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(mdsio_cli STATIC ${sources})
target_link_libraries(mdsio_cli PUBLIC mdsio PRIVATE CLI11::CLI11)
target_compile_definitions(mdsio_cli PRIVATE MDSIO_VERSION="${PROJECT_VERSION}")

add_executable(mds main/mds.cpp)
add_executable(mds-merge-index main/merge_index.cpp)
target_link_libraries(mds PRIVATE mdsio_cli)
target_link_libraries(mds-merge-index PRIVATE mdsio_cli)

if(MDSIO_PYTHON)
  mdsio_python_module(_cli python/module.cpp ../python/src/host.cpp
                      ../python/src/shutdown.cpp ../python/src/tables.cpp)
  target_link_libraries(_cli PRIVATE mdsio_cli)
endif()
