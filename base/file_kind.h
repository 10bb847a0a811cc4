// What a file is, by its first bytes and never by its name, so that a reader given the wrong one can say what it got
// and where that belongs. This is for messages: whether a file is sound is for its own reader to say.
#pragma once

#include "base/common.h"
#include "base/error.h"

typedef enum {
    KIND_UNKNOWN, // binary data of no known kind, or a path that cannot be read or is no regular file
    KIND_EMPTY,
    KIND_FOLDER,
    KIND_LFS_POINTER,
    KIND_ZIP,
    KIND_TAR,
    KIND_GZIP, // only if it is damaged, or within another
    KIND_XZ,
    KIND_BZIP2,
    KIND_ZSTD,
    KIND_7Z,
    KIND_RAR,
    KIND_JPEG,
    KIND_PNG,
    KIND_BMP,
    KIND_TIFF,
    KIND_WEBP,
    KIND_GIF,
    KIND_PNM,
    KIND_HEIC,
    KIND_AVIF,
    KIND_JPEG_XL,
    KIND_JPEG_2000,
    KIND_PHOTOSHOP,
    KIND_OPENEXR,
    KIND_DICOM,
    KIND_SVG,
    KIND_MEDIA, // video or sound
    KIND_PDF,
    KIND_PROGRAM,
    KIND_HDF5,
    KIND_NPY,
    KIND_NPZ,
    KIND_PARQUET,
    KIND_PICKLE,
    KIND_TORCH,
    KIND_ONNX,
    KIND_SAFETENSORS,
    KIND_CAFFE_MODEL,
    KIND_CAFFE_STATE,
    KIND_CAFFE_MEAN,
    KIND_IDX,
    KIND_LMDB, // its data file or its folder
    KIND_LMDB_LOCK,
    KIND_LEVELDB,
    KIND_LEELA_CHUNK,
    KIND_LEELA_DEBUG,
    KIND_LEELA_WEIGHTS,
    KIND_SGF,
    KIND_UTF16,
    KIND_HTML,
    KIND_XML,
    KIND_JSON,
    KIND_PROTOTXT,
    KIND_CONFIG,
    KIND_CSV,
    KIND_IMAGE_LIST,
    KIND_TEXT, // of no kind above
    KIND_COUNT,
} FileKind;

typedef struct {
    FileKind kind; // of what is inside, if it is gzipped
    bool gzipped;
} FileType;

enum { FILE_KIND_BYTES = 8192 }; // no more of a file is looked at

FileType bytes_type(const void *start, size_t size);
// Reads nothing from a pipe or a device.
FileType file_type(const char *path);

// Sets of kinds, such as KINDS(KIND_IDX) | KINDS_GZIPPED.
#define KINDS(kind) ((uint64_t)1 << (kind))
#define KINDS_GZIPPED KINDS(KIND_COUNT)                      // the set's kinds may also be gzipped
#define KINDS_IMAGE (KINDS(KIND_PNM + 1) - KINDS(KIND_JPEG)) // those that ctrain reads
#define KINDS_TEXT (KINDS(KIND_TEXT + 1) - KINDS(KIND_HTML)) // plain text that a person may have written
bool file_type_in(FileType type, uint64_t kinds);

// "a gzipped tar archive". Use as printf("%s", file_type_name(type).text).
typedef struct {
    char text[96];
} FileTypeName;
FileTypeName file_type_name(FileType type);

// Fills in "this is a zip archive, not WANTED; unpack it". `wanted` reads like "an IDX file". `otherwise` is the remedy
// for kinds that have none of their own, such as plain text. The message names no file.
void file_type_error(Error *error, FileType type, const char *wanted, const char *otherwise);

// For a reader that has just failed with STATUS_INPUT. If the file is of a known kind that is not among `expected`,
// its message is replaced by that of file_type_error; otherwise it stays. So sound files cost nothing. Both return
// false, and only the first puts the path before a new message.
bool fail_file_kind(Error *error, const char *path, uint64_t expected, const char *wanted);
bool fail_bytes_kind(Error *error, const void *start, size_t size, uint64_t expected, const char *wanted);
