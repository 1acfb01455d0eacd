# cmake -DFOLDER=... -DOUTPUT=... -P embed_python.cmake writes python_sources().
file(GLOB modules ${FOLDER}/*.py)
set(entries "")
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  file(READ ${module} source)
  string(APPEND entries "{\"${name}\", R\"python(${source})python\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"runners/adapter/python_sources.hpp\"
std::map<std::string, std::string> quantgate::python_sources() { return {\n${entries}}; }\n")
