// The Leela Zero engine's weights file: a version line, then one tensor a line as decimal text. Messages name no file.
//
// A unit is a convolution with batch norm, (conv + bias - mean) / sqrt(variance + LEELAZ_EPSILON), in four tensors:
// weights, bias, mean, variance. A dense layer has two: weights, bias. The stages are the input unit, two units per
// block, the policy unit and its dense layer, and the value unit and its two dense layers.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "formats/dims.h"
#include "formats/leela_chunk.h"

#define LEELAZ_EPSILON 1e-5

enum { LEELAZ_VALUE_UNITS = 256 };
enum { LEELAZ_MAX_BLOCKS = 256, LEELAZ_MAX_TENSORS = 18 + 8 * LEELAZ_MAX_BLOCKS };
enum { LEELAZ_WEIGHTS, LEELAZ_BIAS, LEELAZ_MEAN, LEELAZ_VARIANCE };

typedef struct {
    int version; // 1: the value is that of the player to move; 2: Black's
    size_t blocks, filters;
    float *values; // all tensors, one after another; the caller frees it
} LeelazNet;

typedef struct {
    Dims dims;      // of the weights: four axes for a unit, two for a dense layer
    size_t tensors; // 4 or 2
    size_t offset;  // of the weights in `values`; dims.sizes[0] values follow for each further tensor
} LeelazStage;

size_t leelaz_stage_count(const LeelazNet *net);
// The index may be leelaz_stage_count, whose offset is the number of all values.
LeelazStage leelaz_stage(const LeelazNet *net, size_t index);
float *leelaz_tensor(const LeelazNet *net, const LeelazStage *stage, size_t tensor);

// The version that a text starting with these bytes has; 0 if it is no weights file.
int leelaz_version(const void *start, size_t size);

// Takes the text piece by piece, since it is three times the size of its numbers. Start with a zeroed reader.
typedef struct {
    Bytes values; // float
    size_t count;
    size_t line; // lines ended so far
    size_t line_ends[LEELAZ_MAX_TENSORS + 1];
    char word[64];
    size_t word_length;
    bool after_return;
    int version;
} LeelazReader;

// After a failure of either, there is nothing to free.
bool leelaz_feed(LeelazReader *reader, const void *text, size_t size, Error *error);
bool leelaz_finish(LeelazReader *reader, LeelazNet *net, Error *error);

// Plain or gzipped, whatever the name. These three put the path into messages.
bool leelaz_read(const char *path, LeelazNet *net, Error *error);
// 0 if the file is no weights file or cannot be read.
int leelaz_file_version(const char *path);
// Gzipped if the name ends in .gz.
bool leelaz_write(const char *path, const LeelazNet *net, Error *error);
