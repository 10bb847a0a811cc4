BUILD ?= build/release
PROGRAM ?= ctrain
CFLAGS ?= -O2 -g
PACKAGES := openblas lmdb inih zlib jansson libturbojpeg libpng
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -I. -fopenmp -fno-math-errno $(WARNINGS) $(PACKAGE_CFLAGS) $(CPPFLAGS) $(CFLAGS)
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lm -ldl -pthread

SOURCES := $(filter-out cpu/kernels/%,$(wildcard $(foreach room,base cpu data formats layers trainer,$(room)/*.c $(room)/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

all: $(PROGRAM)

# Each room's fragment may add to OBJECTS, CPPFLAGS and LIBS.
-include cpu/build.mk gpu/build.mk

$(PROGRAM): $(BUILD)/main.o $(BUILD)/libctrain.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/libctrain.a: $(OBJECTS)
	$(RM) $@ && $(AR) qcsT $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/test/unit/%: $(BUILD)/test/unit/%.o $(BUILD)/libctrain.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(LIBS)

.SECONDARY:
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
