// Drives LLVM 23's offload binary writer, which has no tool in clang 23's package.
// Usage: offload_v2 OUT ARCH FILE [ARCH FILE]...
#include "llvm/Object/OffloadBinary.h"
#include <fstream>
using namespace llvm;
using Image = object::OffloadBinary::OffloadingImage;

// The headers are LLVM 22's: the image is the same there, but `write` takes only one.
SmallString<0> writeAll(ArrayRef<Image>) asm(
    "_ZN4llvm6object13OffloadBinary5writeENS_8ArrayRefINS1_15OffloadingImageEEE");

int main(int argc, char **argv) {
  std::vector<Image> images(argc / 2 - 1);
  char **argument = argv + 2;
  for (Image &image : images) {
    image.TheImageKind = object::IMG_Object;
    image.TheOffloadKind = object::OFK_OpenMP;
    image.StringData["triple"] = "amdgcn-amd-amdhsa";
    image.StringData["arch"] = *argument++;
    image.Image = std::move(*MemoryBuffer::getFile(*argument++));
  }
  SmallString<0> bytes = writeAll(images);
  std::ofstream(argv[1], std::ios::binary).write(bytes.data(), bytes.size());
}
