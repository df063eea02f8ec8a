#pragma once

#if defined(_WIN32)
#define TERCEL_EXPORT __declspec(dllexport)
#else
#define TERCEL_EXPORT __attribute__((visibility("default")))
#endif

/// Marks what Tercel's libraries export. A Windows program calls that through their import libraries, with no mark.
#if defined(_WIN32) && !defined(TERCEL_BUILDS_LIBRARIES)
#define TERCEL_API
#else
#define TERCEL_API TERCEL_EXPORT
#endif
