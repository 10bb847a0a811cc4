#include "formats/leelaz.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/tensor.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>
#include <zlib.h>

enum { HEAD_STAGES = 5, TENSORS_WITHOUT_BLOCKS = 18, TENSORS_PER_BLOCK = 8 };

size_t leelaz_stage_count(const LeelazNet *net) {
    return 1 + 2 * net->blocks + HEAD_STAGES;
}

static Dims stage_dims(const LeelazNet *net, size_t index) {
    const size_t filters = net->filters;
    if (index <= 2 * net->blocks)
        return (Dims){4, {filters, index ? filters : LEELA_PLANES, 3, 3}};
    const Dims heads[HEAD_STAGES + 1] = {{4, {2, filters, 1, 1}},      {2, {LEELA_MOVES, (size_t)2 * LEELA_POINTS}},
                                         {4, {1, filters, 1, 1}},      {2, {LEELAZ_VALUE_UNITS, LEELA_POINTS}},
                                         {2, {1, LEELAZ_VALUE_UNITS}}, {0}};
    return heads[index - 2 * net->blocks - 1];
}

LeelazStage leelaz_stage(const LeelazNet *net, size_t index) {
    LeelazStage stage = {0};
    for (size_t i = 0; i <= index; i++) {
        if (i > 0)
            stage.offset += dims_count(&stage.dims) + (stage.tensors - 1) * stage.dims.sizes[0];
        stage.dims = stage_dims(net, i);
        stage.tensors = stage.dims.rank;
    }
    return stage;
}

static size_t tensor_size(const LeelazStage *stage, size_t tensor) {
    return tensor == LEELAZ_WEIGHTS ? dims_count(&stage->dims) : stage->dims.sizes[0];
}

float *leelaz_tensor(const LeelazNet *net, const LeelazStage *stage, size_t tensor) {
    float *weights = net->values + stage->offset;
    return tensor == LEELAZ_WEIGHTS ? weights
                                    : weights + dims_count(&stage->dims) + (tensor - 1) * stage->dims.sizes[0];
}

int leelaz_version(const void *start, size_t size) {
    char text[32] = "";
    memcpy(text, start, min_size(size, sizeof text - 1));
    const char *digit = text + strspn(text, UTF8_BOM " \t");
    if (*digit < '1' || *digit > '9')
        return 0;
    const char after = digit[1 + strspn(digit + 1, " \t")];
    return after == '\n' || after == '\r' ? *digit - '0' : 0;
}

static bool end_version(LeelazReader *reader, Error *error) {
    const char *word = reader->word + strspn(reader->word, UTF8_BOM);
    if (reader->version || (strcmp(word, "1") != 0 && strcmp(word, "2") != 0))
        return fail_input(error, "line 1: the version is `%s`; give Leela Zero weights of version 1 or 2", word);
    reader->version = *word - '0';
    return true;
}

static bool end_word(LeelazReader *reader, Error *error) {
    const size_t length = reader->word_length;
    if (length == 0)
        return true;
    reader->word[length] = '\0';
    reader->word_length = 0;
    if (reader->line == 0)
        return end_version(reader, error);
    char *end;
    const float value = strtof(reader->word, &end);
    if (end != reader->word + length || !isfinite(value))
        return fail_input(error, "line %zu: `%s` is not a finite number; export or download the weights again",
                          reader->line + 1, reader->word);
    if (reader->line > LEELAZ_MAX_TENSORS || reader->count == TENSOR_MAX_ELEMENTS)
        return fail_input(error, "line %zu: too large; the limits are %d blocks and 2^31 numbers", reader->line + 1,
                          LEELAZ_MAX_BLOCKS);
    reader->count++;
    return bytes_append(&reader->values, &value, sizeof value) || fail_memory(error);
}

static bool take_character(LeelazReader *reader, char c, Error *error) {
    const bool ends_line = c == '\r' || (c == '\n' && !reader->after_return);
    reader->after_return = c == '\r';
    if (c != ' ' && c != '\t' && c != '\r' && c != '\n') {
        if (reader->word_length + 1 == sizeof reader->word)
            return fail_input(error, "line %zu: not a list of numbers; export or download the weights again",
                              reader->line + 1);
        reader->word[reader->word_length++] = c;
        return true;
    }
    if (!end_word(reader, error))
        return false;
    if (ends_line && reader->line <= LEELAZ_MAX_TENSORS)
        reader->line_ends[reader->line++] = reader->count;
    return true;
}

static bool give_up(LeelazReader *reader) {
    bytes_free(&reader->values);
    return false;
}

bool leelaz_feed(LeelazReader *reader, const void *text, size_t size, Error *error) {
    for (size_t i = 0; i < size; i++)
        if (!take_character(reader, ((const char *)text)[i], error))
            return give_up(reader);
    return true;
}

// The policy's dense layer has side² + 1 outputs and 2 · side² inputs. Its two lines come before the value head's 8.
static bool check_board(const LeelazReader *reader, size_t tensors, Error *error) {
    const size_t *const ends = reader->line_ends + tensors - 10;
    const size_t weights = ends[1] - ends[0], moves = ends[2] - ends[1];
    const size_t side = leela_side_of(moves);
    return !side || side == LEELA_SIDE || weights != 2 * side * side * moves ||
           fail_input(error, "these weights are for a %zux%zu board, and ctrain knows only 19x19; give a 19x19 network",
                      side, side);
}

static bool check_lines(const LeelazReader *reader, const LeelazNet *net, Error *error) {
    const size_t inputs = reader->line_ends[1], taps = 9 * net->filters;
    if (taps && inputs && inputs % taps == 0 && inputs / taps != LEELA_PLANES)
        return fail_input(error,
                          "line 2: the net reads %zu planes and not %d, so it is another engine's; give Leela Zero "
                          "weights",
                          inputs / taps, LEELA_PLANES);
    size_t line = 1;
    for (size_t i = 0; i < leelaz_stage_count(net); i++) {
        const LeelazStage stage = leelaz_stage(net, i);
        for (size_t tensor = 0; tensor < stage.tensors; tensor++, line++) {
            const size_t start = reader->line_ends[line - 1], count = reader->line_ends[line] - start;
            if (count != tensor_size(&stage, tensor) || count == 0)
                return fail_input(error,
                                  "line %zu: %zu numbers, where a %zux%zu net on a 19x19 board has %zu; export or "
                                  "download the weights again",
                                  line + 1, count, net->blocks, net->filters, tensor_size(&stage, tensor));
            for (size_t k = 0; tensor == LEELAZ_VARIANCE && k < count; k++)
                if (((const float *)reader->values.data)[start + k] + LEELAZ_EPSILON <= 0)
                    return fail_input(error, "line %zu: a variance is negative; export the weights again", line + 1);
        }
    }
    return true;
}

bool leelaz_finish(LeelazReader *reader, LeelazNet *net, Error *error) {
    *net = (LeelazNet){0};
    if (!leelaz_feed(reader, " \n", 2, error))
        return false;
    size_t tensors = reader->line - 1;
    while (tensors > 0 && reader->line_ends[tensors] == reader->line_ends[tensors - 1])
        tensors--;
    if (!reader->version || tensors < TENSORS_WITHOUT_BLOCKS ||
        (tensors - TENSORS_WITHOUT_BLOCKS) % TENSORS_PER_BLOCK) {
        error_set(error, STATUS_INPUT,
                  "%zu lines, where Leela Zero weights have 19 and 8 more for each block; if the file is cut short, "
                  "download it again",
                  tensors + 1);
        return give_up(reader);
    }
    const LeelazNet read = {reader->version, (tensors - TENSORS_WITHOUT_BLOCKS) / TENSORS_PER_BLOCK,
                            reader->line_ends[2] - reader->line_ends[1], reader->values.data};
    if (!check_board(reader, tensors, error) || !check_lines(reader, &read, error))
        return give_up(reader);
    *net = read;
    return true;
}

bool leelaz_read(const char *path, LeelazNet *net, Error *error) {
    *net = (LeelazNet){0};
    gzFile file = gzopen(path, "rb");
    if (!file)
        return fail_file(error, path, "open", errno);
    LeelazReader reader = {0};
    char piece[16384];
    bool done = true;
    for (int size; done && (size = gzread(file, piece, sizeof piece)) > 0;)
        done = leelaz_feed(&reader, piece, (size_t)size, error);
    int cause;
    gzerror(file, &cause);
    gzclose(file);
    if (done && cause != Z_OK) {
        error_set(error, STATUS_INPUT, "the gzip data is cut short or damaged; copy or download the file again");
        done = give_up(&reader);
    }
    if (done && leelaz_finish(&reader, net, error))
        return true;
    error_prefix(error, "%s", path);
    return fail_file_kind(error, path, KINDS(KIND_LEELA_WEIGHTS) | KINDS(KIND_TEXT) | KINDS_GZIPPED,
                          "Leela Zero weights");
}

int leelaz_file_version(const char *path) {
    gzFile file = gzopen(path, "rb");
    if (!file)
        return 0;
    char start[32];
    const int size = gzread(file, start, sizeof start);
    gzclose(file);
    return size > 0 ? leelaz_version(start, (size_t)size) : 0;
}

// Nine digits give every float back exactly.
static bool write_lines(gzFile file, const LeelazNet *net) {
    bool done = gzprintf(file, "%d\n", net->version) > 0;
    for (size_t i = 0; i < leelaz_stage_count(net); i++) {
        const LeelazStage stage = leelaz_stage(net, i);
        for (size_t tensor = 0; tensor < stage.tensors; tensor++) {
            const float *values = leelaz_tensor(net, &stage, tensor);
            const size_t count = tensor_size(&stage, tensor);
            for (size_t k = 0; done && k < count; k++)
                done = gzprintf(file, "%.9g%c", (double)values[k], k + 1 < count ? ' ' : '\n') > 0;
        }
    }
    return done;
}

bool leelaz_write(const char *path, const LeelazNet *net, Error *error) {
    AtomicFile out;
    if (!atomic_file_open(&out, path, error))
        return false;
    // Huffman coding alone packs digits as well as matching does, and many times faster. T is no compression.
    gzFile file = gzdopen(dup(fileno(out.stream)), path_ends_with(path, ".gz") ? "wbh" : "wbT");
    bool done = file && write_lines(file, net);
    done = file && gzclose(file) == Z_OK && done;
    if (done)
        return atomic_file_commit(&out, error);
    file_error(error, path, "write", errno);
    atomic_file_abandon(&out);
    return false;
}
