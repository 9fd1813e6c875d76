#include <cstdio>

int bright_pixels();

int main() {
  int count = bright_pixels();
  if (count < 0) {
    std::fputs("HIP could not run the kernels\n", stderr);
    return 1;
  }
  std::printf("%d bright pixels\n", count);
}
