/* What libredop.so exports for its own drop-ins, so that a process has one copy of its settings and
 * bindings. It is no part of the API: exports.map.in ties these names to one release. */
#ifndef REDOP_BASE_PRIVATE_H
#define REDOP_BASE_PRIVATE_H

/* It goes after a declaration. The prefix keeps the symbol apart from the program's own. */
#define FOR_DROPINS(name) __asm__("_redop_" #name) __attribute__((visibility("default")))

#endif
