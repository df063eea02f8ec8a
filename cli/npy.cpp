#include "npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "npy_strings.h"
#include "text.h"

namespace tercel::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::pair<std::string_view, DataType>, 12> kTypeCodes = {{
    {"f2", DataType::Float16},
    {"f4", DataType::Float32},
    {"f8", DataType::Float64},
    {"i1", DataType::Int8},
    {"i2", DataType::Int16},
    {"i4", DataType::Int32},
    {"i8", DataType::Int64},
    {"u1", DataType::UInt8},
    {"u2", DataType::UInt16},
    {"u4", DataType::UInt32},
    {"u8", DataType::UInt64},
    {"b1", DataType::Bool},
}};

struct Header {
  DataType type = DataType::Float32;
  size_t stored_size = 0;  ///< Of one element in the file. A long double's and a string's differ from the type's.
  bool is_unicode = false;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

[[noreturn]] void refuse_header(std::string_view key) {
  refuse("the .npy header is damaged: it has no valid " + quote(key));
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dict literal. Returns its text from the key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t position = header.find(key);
  if (position == std::string_view::npos) {
    refuse_header(key);
  }
  return skip(skip(header.substr(position + key.size()), "'\""), ": ");
}

std::string_view describe_kind(char kind) {
  switch (kind) {
    case 'O':
      return "Python objects";
    case 'c':
      return "complex numbers";
    case 'M':
    case 'm':
      return "times";
    case 'V':
    case '[':
      return "records";
    default:
      return "values of an unknown type";
  }
}

void parse_type(std::string_view value, Header& header) {
  value = skip(value, "'\"");
  header.big_endian = value.starts_with('>');
  value = skip(value, "<>|=");
  const std::string_view code = value.substr(0, value.find_first_of("'\""));
  if (code.empty()) {
    refuse_header("descr");
  }
  if (code == "f" + std::to_string(sizeof(long double))) {
    header.type = DataType::Float64;
    header.stored_size = sizeof(long double);
    return;
  }
  if (uint32_t characters = 0; code.find_first_of("SU") == 0) {
    std::from_chars(code.data() + 1, code.data() + code.size(), characters);
    if (characters == 0) {
      refuse_header("descr");
    }
    header.type = DataType::String;
    header.is_unicode = code.front() == 'U';
    header.stored_size = characters * (header.is_unicode ? sizeof(char32_t) : 1);
    return;
  }
  const auto known = std::ranges::find(kTypeCodes, code, &std::pair<std::string_view, DataType>::first);
  if (known == kTypeCodes.end()) {
    refuse("it holds " + std::string(describe_kind(code.front())) +
           "; save an array of floats, integers, bools or str");
  }
  header.type = known->second;
  header.stored_size = size_of(header.type);
}

Shape parse_shape(std::string_view value) {
  if (!value.starts_with('(')) {
    refuse_header("shape");
  }
  Shape shape;
  value = skip(value.substr(1), " ");
  while (!value.starts_with(')')) {
    int64_t extent = 0;
    const auto [end, failure] = std::from_chars(value.data(), value.data() + value.size(), extent);
    if (failure != std::errc() || extent < 0) {
      refuse_header("shape");
    }
    shape.push_back(extent);
    value = skip(value.substr(end - value.data()), "L, ");  // Python 2 wrote 3 as 3L.
  }
  return shape;
}

std::string read_exactly(const ByteSource& source, size_t count, const std::string& what) {
  std::string bytes = read_up_to(source, count);
  if (bytes.size() < count) {
    refuse("it is truncated: " + what + " needs " + std::to_string(count) + " bytes, but " +
           std::to_string(bytes.size()) + " are left; save or copy it again");
  }
  return bytes;
}

Header read_header(const ByteSource& source) {
  const int version = static_cast<unsigned char>(read_exactly(source, 2, "the format version")[0]);
  if (version < 1 || version > 3) {
    refuse("it is in .npy format version " + std::to_string(version) + "; versions 1 to 3 can be read");
  }
  const std::string length_bytes = read_exactly(source, version == 1 ? 2 : 4, "the header's length");
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string text = read_exactly(source, length, "the header");

  Header header;
  parse_type(value_of(text, "descr"), header);
  const std::string_view order = value_of(text, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False")) {
    refuse_header("fortran_order");
  }
  header.shape = parse_shape(value_of(text, "shape"));
  return header;
}

void swap_bytes(std::string& data, size_t element_size) {
  for (size_t offset = 0; offset < data.size(); offset += element_size) {
    std::reverse(data.data() + offset, data.data() + offset + element_size);
  }
}

void narrow_long_doubles(std::string& data) {
  const size_t count = data.size() / sizeof(long double);
  for (size_t i = 0; i < count; ++i) {
    long double wide = 0;
    std::memcpy(&wide, &data[i * sizeof(wide)], sizeof(wide));
    const auto narrow = static_cast<double>(wide);
    std::memcpy(&data[i * sizeof(narrow)], &narrow, sizeof(narrow));
  }
  data.resize(count * sizeof(double));
}

/// Fills `out` in row-major order from elements whose first axis varies fastest, and returns the end of what it wrote.
char* copy_column_major(const char* in, size_t stride, std::span<const int64_t> extents, size_t size, char* out) {
  if (extents.empty()) {
    return std::copy_n(in, size, out);
  }
  for (int64_t i = 0; i < extents.front(); ++i) {
    out = copy_column_major(in + i * stride, stride * extents.front(), extents.subspan(1), size, out);
  }
  return out;
}

Tensor read_values(const ByteSource& source, const Header& header) {
  size_t byte_size = 0;
  if (__builtin_mul_overflow(element_count(header.shape), header.stored_size, &byte_size)) {
    refuse_header("shape");
  }
  std::string data =
      read_exactly(source, byte_size, std::string(to_string(header.type)) + " " + to_string(header.shape));
  if (header.big_endian && (header.type != DataType::String || header.is_unicode)) {
    swap_bytes(data, header.is_unicode ? sizeof(char32_t) : header.stored_size);
  }
  if (header.fortran_order && !data.empty()) {
    const std::string stored = data;
    copy_column_major(stored.data(), header.stored_size, header.shape, header.stored_size, data.data());
  }
  if (header.type == DataType::String) {
    return strings_from_npy(data, header.shape, header.stored_size, header.is_unicode);
  }
  const size_t size = size_of(header.type);
  if (header.stored_size != size) {
    narrow_long_doubles(data);
  }
  if (header.type == DataType::Bool) {
    std::ranges::transform(data, data.begin(), [](char byte) { return static_cast<char>(byte != 0); });
  }
  Tensor tensor(header.type, header.shape);
  std::ranges::copy(data, static_cast<char*>(tensor.mutable_data()));
  return tensor;
}

}  // namespace

std::string read_up_to(const ByteSource& source, size_t count, std::string bytes) {
  constexpr size_t kChunk = 1 << 16;
  while (bytes.size() < count) {
    const size_t filled = bytes.size();
    bytes.resize(filled + std::min(count - filled, kChunk));
    bytes.resize(filled + source(&bytes[filled], bytes.size() - filled));
    if (bytes.size() == filled) {
      break;
    }
  }
  return bytes;
}

Tensor read_npy(const ByteSource& source) {
  return read_values(source, read_header(source));
}

void write_npy(const ByteSink& sink, const Tensor& tensor) {
  if (tensor.type() == DataType::BFloat16) {
    return write_npy(sink, tensor.cast(DataType::Float32));
  }
  const auto code = std::ranges::find(kTypeCodes, tensor.type(), &std::pair<std::string_view, DataType>::second);
  const bool is_text = tensor.type() == DataType::String;
  const UnicodeElements text = is_text ? strings_for_npy(tensor) : UnicodeElements();
  const std::string descriptor = is_text ? "U" + std::to_string(text.characters) : std::string(code->first);
  std::string header = "{'descr': '<" + descriptor + "', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : tensor.shape()) {
    header += std::to_string(extent) + ", ";
  }
  header += ")}";

  // The format pads the header so that the values start on a 64-byte boundary.
  constexpr size_t kPreambleSize = kNpyMagic.size() + 4;
  header.append(63 - (kPreambleSize + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  sink(std::string(kNpyMagic) + version_and_length + header);
  sink(is_text ? std::string_view(reinterpret_cast<const char*>(text.text.data()), text.text.size() * sizeof(char32_t))
               : std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size()));
}

}  // namespace tercel::cli
