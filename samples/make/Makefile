# The C sample as one fat binary for two GPUs.
#
#   make -C samples/make -j check
CLANG  ?= clang-23
KDLINK ?= kdlink
GPUS   ?= gfx942 gfx1100
BUILD  ?= build
# Before clang 23, use FACTS=-fstack-size-section.
FACTS  ?= -mllvm -amdgpu-enable-object-linking

SOURCES := kernels.c filters.c tree.c
OBJECTS := $(foreach gpu,$(GPUS),$(SOURCES:%.c=$(BUILD)/$(gpu)/%.o))

$(BUILD)/filters.hipfb: $(OBJECTS)
	$(KDLINK) link --bundle --keep-facts $^ -o $@

define compile_for
$(BUILD)/$(1)/%.o: ../%.c
	@mkdir -p $$(@D)
	$(CLANG) --target=amdgcn-amd-amdhsa -mcpu=$(1) -nogpulib -O2 $(FACTS) -MMD -MP -c $$< -o $$@
endef
$(foreach gpu,$(GPUS),$(eval $(call compile_for,$(gpu))))

check: $(BUILD)/filters.hipfb
	$(KDLINK) check $<

clean:
	rm -rf $(BUILD)

.PHONY: check clean
-include $(OBJECTS:.o=.d)
