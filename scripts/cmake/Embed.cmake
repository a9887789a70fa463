# cmake -DFILES=a;b -DOUTPUT=embedded.c -P Embed.cmake: defines what plugin/base/embedded.h declares.

set(index 0)
foreach(path IN LISTS FILES)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(REGEX REPLACE "^include/" "" name ${path})
    string(APPEND arrays "static const char text_${index}[] = {${bytes}0};\n")
    string(APPEND names "\"${name}\", ")
    string(APPEND texts "text_${index}, ")
    math(EXPR index "${index} + 1")
endforeach()
# An op file may include these. They are empty, since detail/op_libc.h has declared it all.
foreach(name assert float inttypes limits math stdalign stdbool stddef stdint stdio stdlib string tgmath)
    string(APPEND names "\"${name}.h\", ")
    string(APPEND texts "\"\", ")
    math(EXPR index "${index} + 1")
endforeach()
string(SHA256 digest "${names}${arrays}")

file(WRITE ${OUTPUT} "#include \"base/embedded.h\"\n${arrays}
const char *const embedded_names[] = {${names}};
const char *const embedded_texts[] = {${texts}};
const size_t embedded_count = ${index};
const char embedded_digest[] = \"${digest}\";\n")
