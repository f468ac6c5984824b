find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# mdsio_python_module(NAME SOURCE...) makes the extension module mdsio.NAME. Each module links its
# own copy of the library, so each has its own nanobind domain and exception translator.
function(mdsio_python_module name)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN mdsio${name} ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/exports.map)
  if(SKBUILD)
    install(TARGETS ${name} LIBRARY DESTINATION mdsio)
  else()
    # Beside the package's sources, so that PYTHONPATH=python is all that a checkout needs.
    set_target_properties(${name} PROPERTIES
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/mdsio)
  endif()
endfunction()
