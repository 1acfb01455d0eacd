# Gives quantgate::core, ::reference, ::runners, ::probes and ::reports.
include(CMakeFindDependencyMacro)
find_dependency(CURL 7.85)
find_dependency(fmt 9)
find_dependency(hwy 1.0.3)
find_dependency(PkgConfig)
find_dependency(simdjson)
find_dependency(Threads)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)

include(${CMAKE_CURRENT_LIST_DIR}/quantgate-targets.cmake)
