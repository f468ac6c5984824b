# In a unity build only sources of one folder are compiled together. So a name that is private to
# a source must differ from the private names of its own folder, and from no others.
function(mdsio_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND in_${folder} ${source})
    list(LENGTH in_${folder} count)
    math(EXPR batch "(${count} - 1) / ${CMAKE_UNITY_BUILD_BATCH_SIZE} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# mdsio_library(FOLDER <arguments of target_link_libraries>)
# Makes the target mdsio_FOLDER from every source below FOLDER. Public headers are in
# FOLDER/include and are included as <mdsio/…>; the others as "FOLDER/…".
function(mdsio_library folder)
  set(target mdsio_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/include/mdsio/*.h)
  add_library(${target} STATIC ${sources})
  mdsio_group_by_folder(${target} ${sources})
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS ${folder}/include FILES ${headers})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${ARGN})
  set_property(GLOBAL APPEND PROPERTY mdsio_libraries ${target})
endfunction()
