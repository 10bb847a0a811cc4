# The GPU side, where the CUDA Toolkit and cuDNN's headers are found. CUDA=0 leaves it out; CUDA=1 insists on it.
# NVCC, CUDNN_INCLUDE and CUDA_TARGETS (such as "80 90") replace what is found.
NVCC ?= $(firstword $(wildcard $(CUDA_HOME:%=%/bin/nvcc)) $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC := $(NVCC)
CUDA_ROOT := $(if $(NVCC),$(realpath $(dir $(realpath $(shell command -v $(NVCC))))..))
folder_with = $(patsubst %/$(1),%,$(firstword $(wildcard $(addsuffix /$(1),$(2)))))
CUDA_INCLUDE := $(call folder_with,cublas_v2.h,$(CUDA_ROOT)/include $(CUDA_ROOT)/targets/*/include)
CUDNN_INCLUDE ?= $(call folder_with,cudnn_graph.h,$(CUDA_INCLUDE) /usr/local/include /usr/include /usr/include/*-linux-gnu)
CUDA_RELEASE := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\).*/\1/p'))

ifeq ($(CUDA),0)
GPU_ABSENT := CUDA=0
else ifeq ($(CUDA_RELEASE),)
GPU_ABSENT := no CUDA Toolkit was found; set CUDA_HOME if there is one
else ifeq ($(filter 12.% 13.%,$(CUDA_RELEASE)),)
GPU_ABSENT := CUDA $(CUDA_RELEASE) was found, but 12 or 13 is needed
else ifeq ($(CUDA_INCLUDE),)
GPU_ABSENT := CUDA $(CUDA_RELEASE) was found, but without cublas_v2.h
else ifeq ($(CUDNN_INCLUDE),)
GPU_ABSENT := the headers of cuDNN 9 were not found; set CUDNN_INCLUDE to their folder
endif

GPU_SUMMARY = $(if $(GPU_ABSENT),without the GPU side ($(GPU_ABSENT)),with the GPU side (CUDA $(CUDA_RELEASE)))
.PHONY: gpu-summary
all: gpu-summary
gpu-summary:
	@echo 'Building $(GPU_SUMMARY)'

ifdef GPU_ABSENT
ifeq ($(CUDA),1)
$(error CUDA=1, but $(GPU_ABSENT))
endif
OBJECTS += $(BUILD)/gpu/absent.o $(BUILD)/gpu/presence.o
TIDY_SKIP += $(filter-out gpu/absent.c gpu/presence.c,$(wildcard gpu/*.c test/gpu/*.c test/gpu/*/*.c))
else

# Machine code for each family that the Toolkit knows; it serves the family's later members too.
CUDA_TARGETS ?= $(filter 50 60 70 75 80 90 100 120,$(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code)))
CUDA_TARGETS := $(CUDA_TARGETS)
# The source is compiled twice at most: without bf16 instructions, and with them. The last PTX serves future cards.
OLD_TARGETS := $(filter 50 52 53 60 61 62 70 72 75,$(CUDA_TARGETS))
NEW_TARGETS := $(filter-out $(OLD_TARGETS),$(CUDA_TARGETS))
gencode = $(foreach code,$(2),-gencode arch=compute_$(1),code=$(code))
GENCODE := $(call gencode,$(firstword $(sort $(OLD_TARGETS))),$(OLD_TARGETS:%=sm_%)) \
	$(call gencode,80,$(NEW_TARGETS:%=sm_%) compute_80)

# One fatbin serves every variant. ptxas's report beside it is what the test for spills reads.
FATBIN := build/kernels/cuda-$(CUDA_RELEASE)$(subst $() ,,$(CUDA_TARGETS:%=-%)).fatbin
$(FATBIN): $(wildcard gpu/kernels/*) $(wildcard device/*.h) $(addprefix base/,tensor.h common.h random.h)
	@mkdir -p $(@D)
	$(call brief,nvcc) $(NVCC) -fatbin -I. -Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings) --threads 0 \
		-Xptxas -v $(GENCODE) -o $@ gpu/kernels/kernels.cu 2>$@.log || { grep -v '^ptxas info' $@.log >&2; exit 1; }

GPU_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out gpu/absent.c,$(wildcard gpu/*.c)))
OBJECTS += $(GPU_OBJECTS)
GPU_FLAGS := $(addprefix -isystem ,$(filter-out /usr/include,$(CUDNN_INCLUDE) $(CUDA_INCLUDE))) \
	-DFATBIN_PATH='"$(FATBIN)"'
$(GPU_OBJECTS) $(GPU_OBJECTS:.o=.tidy): private CPPFLAGS += $(GPU_FLAGS)
$(BUILD)/gpu/launch.o: $(FATBIN)

include test/gpu/build.mk
endif
