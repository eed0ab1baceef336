// Reads what NVRTC made, and finds the source that it was made from.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "entry.h"

namespace fs = std::filesystem;

struct Signature {
  std::vector<unsigned> sizes;  // of the parameters
  unsigned most_threads = 1024;
};

struct Image {
  std::string bytes;
  bool is_ptx;
  int architecture, ptx_version = 0;
  std::map<std::string, Signature> kernels;
};

template <typename T> T read_at(const char* place) {
  T value;
  memcpy(&value, place, sizeof value);
  return value;
}

inline Image read_ptx(const char* code) {
  Image image{{code, strlen(code) + 1}, true};
  int major, minor;
  sscanf(strstr(code, ".version "), ".version %d.%d", &major, &minor);
  image.ptx_version = 10 * major + minor;
  image.architecture = atoi(strstr(code, ".target sm_") + 11);
  for (const char* at = code; (at = strstr(at, ".entry "));) {
    const char *open = strchr(at, '('), *body = strchr(at, '{'), *bound = strstr(at, ".maxntid ");
    Signature& kernel = image.kernels[std::string(at + 7, open)];
    for (at = open; (at = strstr(at + 1, ".param .")) && at < body;) kernel.sizes.push_back(atoi(at + 9) / 8);
    if (bound && bound < body) kernel.most_threads = atoi(bound + 9);
    at = body;
  }
  return image;
}

// Each kernel has a section of attributes: a format, a name, and two bytes that are a value or else its length.
inline Image read_cubin(const char* code) {
  enum { WITH_LENGTH = 4, MAX_THREADS = 0x05, PARAMETER = 0x17 };
  auto header = read_at<Elf64_Ehdr>(code);
  size_t size = std::max(header.e_shoff + header.e_shnum * header.e_shentsize, header.e_phoff + header.e_phnum * header.e_phentsize);
  Image image{{code, size}, false, int(header.e_flags >> (header.e_ident[EI_ABIVERSION] < 8 ? 0 : 8) & 255)};
  auto section = [&](int number) { return read_at<Elf64_Shdr>(code + header.e_shoff + number * header.e_shentsize); };
  for (int number = 0; number < header.e_shnum; ++number) {
    std::string name = code + section(header.e_shstrndx).sh_offset + section(number).sh_name;
    if (name.rfind(".nv.info.", 0)) continue;
    Signature& kernel = image.kernels[name.substr(9)];
    const char *at = code + section(number).sh_offset, *end = at + section(number).sh_size;
    for (; at < end; at += 4 + (at[0] == WITH_LENGTH ? read_at<uint16_t>(at + 2) : 0)) {
      if (at[1] == MAX_THREADS) kernel.most_threads = read_at<uint32_t>(at + 4);
      if (at[1] != PARAMETER) continue;
      size_t place = read_at<uint16_t>(at + 8);
      kernel.sizes.resize(std::max(kernel.sizes.size(), place + 1));
      kernel.sizes[place] = read_at<uint32_t>(at + 12) >> 18;
    }
  }
  return image;
}

inline std::string content_of(const fs::path& path) {
  std::string content(fs::file_size(path), 0);
  std::ifstream(path, std::ios::binary).read(content.data(), content.size());
  return content;
}

// The compiler keeps each image beside its source: in the object cache, or for a kit beside the library.
inline fs::path source_of(const Image& image, const void* code) {
  Dl_info library;
  fs::path own = fs::path(getenv("TVMOPS_HOME") ?: "") / "objects";
  std::vector<fs::path> folders;
  for (fs::path objects : {fs::path(OBJECTS).parent_path(), own})
    for (const char* part : {"cuda", "fused/cuda"}) folders.push_back(objects / part);
  if (dladdr(code, &library)) folders.push_back(fs::path(library.dli_fname).parent_path());
  std::string suffix = (image.is_ptx ? ".compute_" : ".sm_") + std::to_string(image.architecture);
  std::error_code absent;
  for (auto& folder : folders)
    for (fs::path path : fs::directory_iterator(folder, absent))
      if (path.extension() == suffix && fs::file_size(path, absent) == image.bytes.size() && content_of(path) == image.bytes)
        return path.replace_extension(".cu");
  return {};
}

// The source as a library for this CPU, which is kept beside it.
inline void* compiled_for_cpu(const fs::path& source) {
  fs::path library = fs::path(source).replace_extension(DIGEST ".so");
  if (!fs::exists(library)) {
    setenv("FAKE_GPU_SOURCE", source.c_str(), 1);
    setenv("FAKE_GPU_LIBRARY", library.c_str(), 1);
    if (system(COMPILE)) return nullptr;
  }
  return dlopen(library.c_str(), RTLD_NOW);
}
