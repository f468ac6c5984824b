find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
                OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN mdsio ${sources})
target_include_directories(_core SYSTEM PRIVATE ${numpy_include})
target_compile_definitions(_core PRIVATE MDSIO_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE mdsio_cli)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION mdsio)
else()
  # Beside the package's sources, so that PYTHONPATH=python is all that a checkout needs.
  set_target_properties(_core PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/mdsio)
endif()
