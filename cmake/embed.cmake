# cmake -DFILES=... -DHEADER=... -DNAME=... -P embed.cmake writes NAME.cpp, which defines NAME().
set(entries "")
foreach(file IN LISTS FILES)
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${NAME}.cpp "#include \"${HEADER}\"
std::map<std::string, std::string> quantgate::${NAME}() { return {\n${entries}}; }\n")
