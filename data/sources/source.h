// What every kind of source offers. An epoch is a series of rounds; a round is a bounded set of records that can be
// read in any order, and that the loader shuffles.
#pragma once

#include "data/loader/loader.h"
#include "data/settings.h"
#include "data/sources/skips.h"
#include "formats/image.h"

#include <stdatomic.h>

// A record as it is stored. Its pointers last until the next read with the same RecordMemory.
typedef struct {
    uint64_t number; // in its source, from 0
    Shape shape;     // c is 1 or 3 for an image file
    Encoding encoding;
    bool planar;
    bool encoded; // `bytes` is an image file, which `header` describes
    const void *bytes;
    size_t size;
    ImageHeader header;
    int32_t label;
    const float *targets; // in place of the label, if the source has a label_width
} Record;

typedef struct {
    Bytes stored, floats;
} RecordMemory;

typedef enum {
    READ_OK,
    READ_SKIPPED, // an image is missing or damaged; the error gives the cause
    READ_FAILED,
} ReadResult;

typedef struct {
    DataPosition start, next;      // `next` is where the following round begins
    double first_epoch, end_epoch; // the epochs done before and after it
    size_t count;
    uint64_t set_records; // in the whole set; 0 if unknown
    size_t skipped;       // bad records in its chunks
    Bytes items, bytes;   // the source's own, kept for the next round to use
} Round;

typedef struct {
    DataPosition at; // a fingerprint asks for the round that a checkpoint was in
    bool training, shuffle;
    uint64_t key;
    const atomic_bool *cancelled; // if set, the round will not be used; may be NULL
} RoundRequest;

// The places of one record in a batch.
typedef struct {
    void *values;
    Transform *transform;
    void *targets[BATCH_MAX_TARGETS];
} BatchSlot;

// A label past its end, or below 0, stays as it is. Zeroed, it changes none.
typedef struct {
    int32_t *labels;
    size_t count;
} LabelMap;

enum { LABEL_UNMAPPED = INT32_MIN }; // of a class that the net does not have

static inline int32_t label_mapped(const LabelMap *map, int32_t label) {
    return map && (size_t)label < map->count ? map->labels[label] : label;
}

void label_map_free(LabelMap *map);

// A limited test keeps the records at which number · limit / total passes a whole number.
static inline bool is_in_spread(uint64_t number, uint64_t limit, uint64_t total) {
    return !limit || limit >= total || number * limit % total + limit >= total;
}

typedef struct Source Source;

// All but open and close may run on several threads at once.
typedef struct {
    // Fills the second part of the Source. close is called even after a failure.
    bool (*open)(Source *source, Error *error);
    void (*close)(Source *source);
    // The caller has set the round up as one that starts at request->at and holds the whole epoch.
    bool (*load_round)(Source *source, const RoundRequest *request, Round *round, Error *error);
    // These two are NULL for Leela chunks, which go from a round straight to a batch. read's message names no place;
    // locate puts the file and the record before a message.
    ReadResult (*read)(Source *source, const Round *round, size_t item, RecordMemory *memory, Record *record,
                       Error *error);
    void (*locate)(Source *source, uint64_t number, Error *error);
    // The Record.number of a round's item, without reading it. NULL if that is the item itself.
    uint64_t (*number)(const Round *round, size_t item);
    // See data_fingerprint. Only for a source without `read`: the others are known by their records.
    uint64_t (*fingerprint)(Source *source);
} SourceType;

struct Source {
    const SourceType *type;
    const DataSettings *settings;
    DataSet set;
    const char *path;
    const char *other_set; // as in ListRules
    size_t threads;
    bool raw_is_bgr;     // raw colour records are pictures as Caffe stores them, even if the database does not say so
    bool grey_as_colour; // raw grey records get three equal channels
    // As in DataRequest.
    bool starts_run, first_rank;
    void (*broadcast)(void *bytes, size_t size);
    Skips skips;
    size_t allowed_skips; // half of the records until they have had their census
    LabelMap map;         // from the labels that `read` gives to the net's

    void *state;
    uint64_t records;               // 0 for Leela chunks
    size_t label_width;             // 0 for class numbers
    Shape label_shape;              // of float targets: Kx1x1 from an IDX file of NxK, and 1xHxW from one of NxHxW
    const struct ImageList *images; // the files of a folder or list
    const int32_t *labels;          // of all records, if they are in memory
    bool small;                     // reading all of it takes a moment
    const char *class_names;        // of the labels that `read` gives, each ended by '\n'; NULL if it has only numbers
    char summary[512];
};

extern const SourceType idx_source, lmdb_source, folder_source, leela_source;

// NULL on failure. `plan` gives the first part of the Source.
Source *source_open(const Source *plan, Error *error);
void source_close(Source *source);
bool source_load_round(Source *source, const RoundRequest *request, Round *round, Error *error);
// Also reads an image's header, gives the label the net's number, and refuses values that are not finite.
ReadResult source_read(Source *source, const Round *round, size_t item, RecordMemory *memory, Record *record,
                       Error *error);
// Puts the record's place before the message. A skipped record is named and counted; returns that count.
size_t source_name_fault(Source *source, const Record *record, ReadResult result, Error *error);
// The same for any result, but a skipped record becomes a failure once there are too many.
ReadResult source_report(Source *source, const Record *record, ReadResult result, Error *error);
// Refuses the set, with the message in `error` as an example. Returns false.
bool source_fail_skips(const Source *source, size_t skipped, size_t tried, Error *error);

// Makes `record` an image file's, by its header.
ReadResult record_from_image(Record *record, const void *bytes, size_t size, Error *error);
// All of `size` bytes at `offset` of a file that was whole when it was opened. The message names no place.
bool read_exactly(int file, void *bytes, size_t size, uint64_t offset, Error *error);
void round_free(Round *round);
void record_memory_free(RecordMemory *memory);

// The label_width of an IDX label file; 0 if it holds class numbers or cannot be read.
size_t idx_peek_label_width(const char *path);
// Whether it is an IDX file with more than one number for each record.
bool idx_holds_images(const char *path);
