// With glibc, the linker sends one of libarchive's calls here (--wrap). It converts names to and from the locale's
// encoding, and a small board may have no UTF-8 locale to load. Other C libraries always have one.

#ifdef TERCEL_WRAPS_NL_LANGINFO

#include <langinfo.h>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" const char* __real_nl_langinfo(nl_item item);
extern "C" const char* __wrap_nl_langinfo(nl_item item) {
  return item == CODESET ? "UTF-8" : __real_nl_langinfo(item);
}
// NOLINTEND(readability-identifier-naming)

#endif
