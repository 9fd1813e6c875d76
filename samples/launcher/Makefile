# An ordinary HIP program with relocatable device code, part of it in a static library.
#
#   make CXX=clang++ GPUS="gfx90a gfx942"
GPUS ?= gfx90a
CXXFLAGS ?= -O2
HIPFLAGS = -fgpu-rdc $(addprefix --offload-arch=,$(GPUS))

scene: main.o libparts.a
	$(CXX) $(CXXFLAGS) $(HIPFLAGS) --hip-link $(LDFLAGS) $^ -o $@

libparts.a: shapes.o tiles.o
	$(AR) rcs $@ $^

%.o: %.hip scene.h
	$(CXX) $(CXXFLAGS) $(HIPFLAGS) -std=c++17 -c $< -o $@

clean:
	$(RM) scene *.a *.o

.PHONY: clean
