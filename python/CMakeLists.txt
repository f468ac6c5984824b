execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
                OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
mdsio_python_module(_core ${sources})
target_include_directories(_core SYSTEM PRIVATE ${numpy_include})
target_compile_definitions(_core PRIVATE MDSIO_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE mdsio)
# It includes NumPy's headers in another way than the rest do.
set_source_files_properties(src/module.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
