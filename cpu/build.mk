# cpu/kernels/ is compiled once for each vector level; cpu.c picks one at start-up.
LEVELS := portable $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
LEVEL_FLAGS_avx2 := -mavx2 -mfma -mprfchw
LEVEL_FLAGS_avx512 := $(LEVEL_FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq
# Only products in bf16 take this extension, and cpu.c asks for it before it allows that precision.
$(BUILD)/cpu/avx512/product_bf16.o: FILE_FLAGS := -mavx512bf16
# Unless told, gcc leaves the activations' long chains one after another.
INTERLEAVE := $(if $(SANITIZE)$(findstring clang,$(shell $(CC) --version)),,-fschedule-insns -fsched-pressure)
$(foreach name,activations norm_blocks,$(LEVELS:%=$(BUILD)/cpu/%/$(name).o)): FILE_FLAGS := $(INTERLEAVE)
# A sanitizer can find nothing in a level that this processor does not run.
LEVEL_FLAGS_avx512 += $(if $(SANITIZE),$(shell grep -qs avx512f /proc/cpuinfo || echo -fno-sanitize=all))
# ASan reports a null or overrun pointer too, and UBSan's checks of each would swell the unrolled loops by half.
# -Og compiles them in two thirds of the time of -O1, which the tests would not win back.
KERNEL_FLAGS := $(if $(findstring address,$(SANITIZE)),-fno-sanitize=null -fno-sanitize=object-size -Og)
KERNEL_SOURCES := $(wildcard cpu/kernels/*.c)

define LEVEL_RULES
OBJECTS += $(KERNEL_SOURCES:cpu/kernels/%.c=$(BUILD)/cpu/$(1)/%.o)
$(BUILD)/cpu/$(1)/%.o: cpu/kernels/%.c $(BUILD)/flags
	@mkdir -p $$(@D)
	$$(call brief,cc) $$(CC) $$(ALL_CFLAGS) -DLEVEL=$(1) $(KERNEL_FLAGS) $(LEVEL_FLAGS_$(1)) $$(FILE_FLAGS) \
		-MMD -MP -c -o $$@ $$<
endef
$(foreach level,$(LEVELS),$(eval $(call LEVEL_RULES,$(level))))
