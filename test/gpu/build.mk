# The stand-ins for NVIDIA's libraries: one shared object, linked under the name of each.
# They hand planning to the real cuDNN, which can do that without a card since 9.8.
REAL_CUDNN ?= $(firstword $(wildcard $(addsuffix /libcudnn.so.9,$(addprefix $(CUDNN_INCLUDE)/../,lib lib64) \
	/usr/local/lib /usr/lib/*-linux-gnu /usr/lib64)))
STAND_IN := $(BUILD)/test/gpu/stand_in
STAND_IN_SOURCES := $(wildcard test/gpu/stand_in/*.c)
STAND_IN_NAMES := libcuda.so.1 libcublas.so.$(basename $(CUDA_RELEASE)) libcudnn.so.9 libnvidia-ml.so.1 libnccl.so.2

ifneq ($(and $(REAL_CUDNN),$(shell grep -ls DEVICEPROP_JSON $(CUDNN_INCLUDE)/cudnn_graph.h)),)
$(foreach kind,o tidy,$(STAND_IN_SOURCES:%.c=$(BUILD)/%.$(kind))): private CPPFLAGS += $(GPU_FLAGS) -fPIC \
	-Wno-unused-parameter -DREAL_CUDNN='"$(abspath $(REAL_CUDNN))"'
# A card faults on a misaligned vector, and the host need not.
$(STAND_IN)/kernels.o: private CPPFLAGS += $(if $(SANITIZE),,-fsanitize=alignment -fsanitize-undefined-trap-on-error)
$(STAND_IN)/stand_in.so: private EXECUTABLE_FLAGS :=
$(STAND_IN)/stand_in.so: $(STAND_IN_SOURCES:%.c=$(BUILD)/%.o)
	$(call brief,link) $(LINK) -shared -Wl,-Bsymbolic -lm -ldl -pthread
	@for name in $(STAND_IN_NAMES); do ln -sf $(@F) $(@D)/$$name; done

# For the test that no kernel spills.
$(BUILD)/test/gpu/ptxas.log: $(FATBIN)
	@mkdir -p $(@D) && { echo 'targets $(CUDA_TARGETS)'; cat $<.log; } >$@

$(BUILD)/test/gpu/self_test: $(BUILD)/test/gpu/self_test.o $(BUILD)/libctrain.a
	$(call brief,link) $(LINK) $(LIBS)

# For the test that every function we load exists.
DRIVER_STUB := $(firstword $(wildcard $(addprefix $(CUDA_INCLUDE)/../,lib/stubs/libcuda.so lib64/stubs/libcuda.so)))
$(BUILD)/test/gpu/stub/libcuda.so.1:
	@mkdir -p $(@D) && ln -sf $(abspath $(DRIVER_STUB)) $@

TEST_TOOLS += $(if $(DRIVER_STUB),$(BUILD)/test/gpu/stub/libcuda.so.1)
TEST_TOOLS += $(STAND_IN)/stand_in.so $(BUILD)/test/gpu/self_test $(BUILD)/test/gpu/ptxas.log
else
TIDY_SKIP += $(STAND_IN_SOURCES)
endif
