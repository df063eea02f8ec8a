# Writes OUTPUT, which defines build_digest() from the COMPILER's name and the files that the file LIST names.
file(READ ${LIST} sources)
set(hashes "${COMPILER}")
foreach(source IN LISTS sources)
  file(SHA256 ${source} hash)
  string(APPEND hashes " ${hash}")
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "#include \"runtime/prepared/build_digest.h\"

std::string_view tercel::build_digest() {
  return \"${digest}\";
}
")
