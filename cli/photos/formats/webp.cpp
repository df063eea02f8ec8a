// WebP, through libwebp. Its decoder of animations reads still images too.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include <webp/demux.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

std::string webp_chunk(const WebPDemuxer* container, const char* name) {
  std::string contents;
  if (WebPChunkIterator found{}; WebPDemuxGetChunk(container, name, 1, &found) != 0) {
    contents.assign(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
  }
  return contents;
}

}  // namespace

StoredPhoto decode_webp(std::string_view file) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> container(WebPDemux(&data), WebPDemuxDelete);
  if (!container) {
    refuse("it is truncated or damaged; save or copy it again");
  }
  StoredPhoto photo{.image = blank_photo(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH),
                                         WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT)),
                    .exif = webp_chunk(container.get(), "EXIF"),
                    .xmp = webp_chunk(container.get(), "XMP ")};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                             WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  if (int timestamp = 0; !decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    refuse("its pixels are damaged; save or copy it again");
  }
  for (Colour& pixel : photo.image.pixels) {
    std::copy_n(rgba, pixel.size(), pixel.begin());
    rgba += 4;
  }
  return photo;
}

}  // namespace tercel::cli
