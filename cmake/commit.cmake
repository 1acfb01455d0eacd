# cmake -DSOURCE=... -P commit.cmake writes commit.cpp, and leaves it alone if nothing has changed.
set(commit "$Format:%h$")  # git archive fills this in
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit MATCHES "^[0-9a-f]+(-dirty)?$")
  set(commit "")
endif()
file(CONFIGURE OUTPUT commit.cpp CONTENT [[
#include "commands/common/version.hpp"
std::string quantgate::build_commit() { return "@commit@"; }
]] @ONLY)
