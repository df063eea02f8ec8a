// GIF, through giflib.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <gif_lib.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

/// The frame's lines, in the order of the file. An interlaced one has four passes, each with a first line and a step.
std::vector<int> gif_line_order(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> lines;
  for (const auto& [first, step] : frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) {
      lines.push_back(y);
    }
  }
  return lines;
}

class GifReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {
    int failure = 0;
    gif_.reset(DGifOpen(this, read_bytes, &failure));
    if (!gif_) {
      fail(failure);
    }
  }

  /// It reads on to the end of the file, to see that it is whole.
  Image first_frame() {
    std::optional<Image> image;
    for (GifRecordType record = next_record(); record != TERMINATE_RECORD_TYPE; record = next_record()) {
      if (record == EXTENSION_RECORD_TYPE) {
        read_extension();
        continue;
      }
      check(DGifGetImageHeader(gif_.get()));
      if (image) {
        skip_frame();
      } else {
        image = read_frame();
      }
    }
    if (!image) {
      refuse("it has no frame");
    }
    return std::move(*image);
  }

 private:
  static int read_bytes(GifFileType* gif, GifByteType* buffer, int wanted) {
    auto& reader = *static_cast<GifReader*>(gif->UserData);
    const auto count = static_cast<int>(reader.unread_.copy(reinterpret_cast<char*>(buffer), wanted));
    reader.unread_.remove_prefix(count);
    reader.is_truncated_ |= count < wanted;
    return count;
  }

  [[noreturn]] void fail(int code) const {
    const char* reason = GifErrorString(code);
    refuse(is_truncated_ || reason == nullptr ? kTruncatedPhoto : reason);
  }

  void check(int status) const {
    if (status != GIF_OK) {
      fail(gif_->Error);
    }
  }

  GifRecordType next_record() {
    // Some writers leave a spare end-of-block mark between records.
    unread_.remove_prefix(std::min(unread_.find_first_not_of('\0'), unread_.size()));
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    check(DGifGetRecordType(gif_.get(), &record));
    return record;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, and then its bytes.
    check(DGifGetExtension(gif_.get(), &code, &block));
    if (GraphicsControlBlock control{}; code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
                                        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      uncovered_index_ = std::max(control.TransparentColor, 0);
    }
    while (block != nullptr) {
      check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  void skip_frame() {
    int code_size = 0;
    GifByteType* block = nullptr;
    check(DGifGetCode(gif_.get(), &code_size, &block));
    while (block != nullptr) {
      check(DGifGetCodeNext(gif_.get(), &block));
    }
  }

  Image read_frame() {
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* table = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (table == nullptr || frame.Width == 0 || frame.Height == 0) {
      refuse(table == nullptr ? "it has no colour table" : "its first frame has no pixels");
    }
    std::array<Colour, 256> palette{};
    std::transform(table->Colors, table->Colors + table->ColorCount, palette.begin(), [](const GifColorType& colour) {
      return Colour{colour.Red, colour.Green, colour.Blue};
    });
    Image image = blank_photo(std::max(gif_->SWidth, frame.Left + frame.Width),
                              std::max(gif_->SHeight, frame.Top + frame.Height));
    std::ranges::fill(image.pixels, palette[uncovered_index_]);
    std::vector<GifPixelType> indices(frame.Width);
    for (const int y : gif_line_order(frame)) {
      check(DGifGetLine(gif_.get(), indices.data(), frame.Width));
      std::ranges::transform(indices, &image.at(frame.Left, frame.Top + y), [&](int index) { return palette[index]; });
    }
    return image;
  }

  std::string_view unread_;
  bool is_truncated_ = false;
  int uncovered_index_ = 0;  ///< The colour around a frame that is smaller than the image.
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{nullptr,
                                                            [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
};

}  // namespace

StoredPhoto decode_gif(std::string_view file) {
  return {GifReader(file).first_frame()};
}

}  // namespace tercel::cli
