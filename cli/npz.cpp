#include "npz.h"

#include <map>

#include "text.h"
#include "zip_archive.h"

namespace tercel::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

Tensor read_member(const ByteSource& contents) {
  if (read_up_to(contents, kNpyMagic.size()) != kNpyMagic) {
    refuse("it is not a NumPy array; write the archive with numpy.savez");
  }
  return read_npy(contents);
}

}  // namespace

TensorMap read_npz(std::string_view archive, const std::vector<std::string>& expected) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : expected) {
    spellings[name_as_read(name + std::string(kSuffix))] = name;
  }
  TensorMap arrays;
  read_zip(archive, [&](const std::string& member, const ByteSource& contents) {
    const std::string name = spellings.contains(member)
                                 ? spellings.at(member)
                                 : member.substr(0, member.size() - (member.ends_with(kSuffix) ? kSuffix.size() : 0));
    if (arrays.find(name) != nullptr) {
      refuse("it holds two arrays named " + quote(name) + "; give each input once");
    }
    arrays.set(name, at_place("array " + quote(name), [&] { return read_member(contents); }));
  });
  return arrays;
}

void write_npz(const ByteSink& sink, const TensorMap& arrays) {
  std::vector<ZipMember> members;
  for (const NamedTensor& array : arrays) {
    // Readers decode the names as UTF-8, and refuse the whole archive if one is not.
    members.push_back({printable(array.name) + std::string(kSuffix),
                       [&](const ByteSink& contents) { write_npy(contents, array.tensor); }});
  }
  write_zip(sink, members);
}

}  // namespace tercel::cli
