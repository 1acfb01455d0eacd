# What `cmake --install` and CPack put where. Each component is one Debian package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(layers core reference runners probes reports)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quantgate)
foreach(layer IN LISTS layers)
  install(TARGETS quantgate_${layer} EXPORT quantgate COMPONENT dev
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/quantgate)
endforeach()

# The headers of docs/reference.md, and all that they include.
file(GLOB pending RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/reference/*.hpp)
list(APPEND pending probes/run_probes.hpp reports/terminal.hpp runners/kernels/transcriber.hpp)
while(pending)
  list(POP_FRONT pending header)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/quantgate/${folder} COMPONENT dev)
  list(APPEND installed_headers ${header})
  file(STRINGS ${header} included REGEX "^#include \"")
  list(TRANSFORM included REPLACE "^#include \"(.*)\".*" "\\1")
  list(APPEND pending ${included})
  list(REMOVE_DUPLICATES pending)
  list(REMOVE_ITEM pending ${installed_headers})
endwhile()

install(EXPORT quantgate NAMESPACE quantgate:: FILE quantgate-targets.cmake
  DESTINATION ${config_folder} COMPONENT dev)
write_basic_package_version_file(quantgate-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/quantgate-config.cmake ${PROJECT_BINARY_DIR}/quantgate-config-version.cmake
  DESTINATION ${config_folder} COMPONENT dev)

if(NOT QUANTGATE_PROGRAM)
  return()
endif()

install(TARGETS quantgate COMPONENT program)
install(DIRECTORY adapters examples fixtures DESTINATION ${CMAKE_INSTALL_DATADIR}/quantgate
  COMPONENT program USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE PATTERN *-runs EXCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC COMPONENT program)
install(DIRECTORY contributing docs TYPE DOC COMPONENT program)
if(TARGET quantgate-cuda)
  install(TARGETS quantgate-cuda COMPONENT cuda)  # quantgate looks for it beside itself
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds and names silent faults in quantized LLM stacks")
set(CPACK_PACKAGE_CONTACT quantgate)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME quantgate)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_RECOMMENDS "bubblewrap, python3")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
  "libcurl4-openssl-dev | libcurl-dev, libfmt-dev, libhwy-dev, libre2-dev, libsimdjson-dev, pkg-config")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "quantgate (= ${PROJECT_VERSION})")  # Debian has no CUDA 13
include(CPack)
