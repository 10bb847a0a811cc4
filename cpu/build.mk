# cpu/kernels/ is compiled once for each vector level; cpu.c picks one at start-up.
LEVELS := portable $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
LEVEL_FLAGS_avx2 := -mavx2 -mfma -mprfchw
LEVEL_FLAGS_avx512 := $(LEVEL_FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq
KERNEL_SOURCES := $(wildcard cpu/kernels/*.c)

define LEVEL_RULES
OBJECTS += $(KERNEL_SOURCES:cpu/kernels/%.c=$(BUILD)/cpu/$(1)/%.o)
$(BUILD)/cpu/$(1)/%.o: cpu/kernels/%.c $(BUILD)/flags
	@mkdir -p $$(@D)
	$$(call brief,cc) $$(CC) $$(ALL_CFLAGS) -DLEVEL=$(1) $(LEVEL_FLAGS_$(1)) -MMD -MP -c -o $$@ $$<
endef
$(foreach level,$(LEVELS),$(eval $(call LEVEL_RULES,$(level))))
