# mdsio_library(FOLDER <arguments of target_link_libraries>)
# Makes the target mdsio_FOLDER from every source below FOLDER. Public headers are in
# FOLDER/include and are included as <mdsio/…>; the others as "FOLDER/…".
function(mdsio_library folder)
  set(target mdsio_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/include/mdsio/*.h)
  add_library(${target} STATIC ${sources})
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS ${folder}/include FILES ${headers})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${ARGN})
  set_property(GLOBAL APPEND PROPERTY mdsio_libraries ${target})
endfunction()
