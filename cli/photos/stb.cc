// The code of stb's resizer, which image.cpp only declares.

#define STB_IMAGE_RESIZE_IMPLEMENTATION

#include <stb/stb_image_resize.h>
