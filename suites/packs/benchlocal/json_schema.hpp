#pragma once

#include <optional>
#include <string>

#include "suites/packs/benchlocal/python_value.hpp"

// JSON Schema, which has no packaged C++ validator that knows `prefixItems`. A keyword that this
// one cannot enforce is refused, never passed over.
namespace quantgate::benchlocal {

void check_schema(const PythonValue& schema);  // throws DataError

// The first keyword that the value breaks, and where. The schema must have been checked.
std::optional<std::string> find_violation(const PythonValue& schema, const PythonValue& value);

}  // namespace quantgate::benchlocal
